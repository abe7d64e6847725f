"""How far can a score be trusted?"""
