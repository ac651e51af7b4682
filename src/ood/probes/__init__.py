"""Arrays in, arrays out: classifiers, episodes, metrics. Nothing here reads or writes files."""
