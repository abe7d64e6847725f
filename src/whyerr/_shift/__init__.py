"""Why is it worse on new data?"""
