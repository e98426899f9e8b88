"""Networks from pixels to features."""

from medcap.aliases import keep_old_modules

keep_old_modules(__name__)
