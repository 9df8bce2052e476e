import os

# Many tests start Python. Without its cache, each start would compile npubench again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
