# The rates are those of optim and schedule.
