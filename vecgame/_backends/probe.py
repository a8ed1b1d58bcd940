def verdict(game, device, backend):
    return None
