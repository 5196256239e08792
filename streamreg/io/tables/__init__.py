"""Tables as instruments and spreadsheets save them, from files and from live feeds."""
