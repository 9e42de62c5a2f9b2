"""What every model and signal promises, as tests that its author can run. They need pytest.

```python
class TestMine(ModelContract):
    def make(self, items):
        return Mine()
```
"""

from funkrec.testing.models import ModelContract
from funkrec.testing.signals import SignalContract

__all__ = ["ModelContract", "SignalContract"]
