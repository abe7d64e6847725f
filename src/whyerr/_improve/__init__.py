"""What would help: a change, another value of a setting, or a better solver?"""
