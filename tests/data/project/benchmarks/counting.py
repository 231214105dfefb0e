import mine


def time_count():
    mine.count()
