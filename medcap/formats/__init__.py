"""Tables, submissions and whole-file writes, all without torch."""

from medcap.aliases import keep_old_modules

keep_old_modules(__name__)
