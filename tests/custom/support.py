"""The example plugins."""

from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "plugins"
PRICE = "example.com/hourly-price"
