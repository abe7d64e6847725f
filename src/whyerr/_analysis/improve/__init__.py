"""What would lower the error?"""
