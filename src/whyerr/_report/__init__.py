"""What every result shares: its JSON, its terminal text, its plots' look and its page."""
