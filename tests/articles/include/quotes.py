def sentence(picked):
    return f"Keeping {picked['usd']}, which moved {picked['change']}"
