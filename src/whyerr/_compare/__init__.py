"""Which of these models is better, and why?"""
