"""The work of the commands that take a trained run or its files: evaluate, score, report and export."""
