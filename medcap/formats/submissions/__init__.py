"""ImageCLEF submissions: each edition's rules, and writing and checking files by them."""

from medcap.formats.submissions.writing import check_destination, write_submission

__all__ = ["check_destination", "write_submission"]
