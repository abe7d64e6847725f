"""Where does the error come from, and what would more rows buy?"""
