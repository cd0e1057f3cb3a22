"""How a spider's items are compared, for the `spider` kind and for `PollSpider` alike."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ujin.config import Text, Texts
from ujin.config.environment import Options
from ujin.diff import Diff, diff_records
from ujin.diff.data import json_fingerprint
from ujin.errors import Broken
from ujin.poll.source import Reading, Source, SourceConfig
from ujin.store.baseline import Page
from ujin.utils.values import without


class ItemsConfig(SourceConfig):
    item_key: Text | None = None
    ignore_fields: Texts = ()
    allow_empty: bool = False


C = TypeVar("C", bound=ItemsConfig)


def items_page(items: list[Any], errors: Sequence[str] = ()) -> Page:
    """Return the page that holds a run's items as JSON, with the run's errors as its gaps."""
    return Page(json.dumps(items).encode(), content_type="application/json", gaps=tuple(errors))


class ItemsSource(Source[C]):
    """A source whose last page is an `items_page`. A run that had errors removes no item."""

    def items(self, page: Page) -> list[Any]:
        return list(json.loads(page.body))

    def compared(self, item: Any) -> Any:
        """Return an item without its `ignore_fields`."""
        return without(item, self.config.ignore_fields)

    def caveat(self, pages: Sequence[Page]) -> str | None:
        if not (errors := pages[-1].gaps):
            return None
        return f"the run had {len(errors)} error(s), so it removes nothing: {errors[0]}"

    def mend(self, old: Sequence[Page], new: Sequence[Page]) -> Sequence[Page]:
        """After a run with errors, add the baseline's items that the run did not bring."""
        items = self.items(new[-1])
        if old and new[-1].gaps:
            kept = self.items(old[-1])
            before = [self.compared(item) for item in kept]
            missing = set(map(id, self.diff(before, [*map(self.compared, items)])["removed"]))
            items += [item for item, seen in zip(kept, before, strict=True) if id(seen) in missing]
        return [*new[:-1], replace(new[-1], body=json.dumps(items).encode(), gaps=())]

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        config, items = self.config, self.items(pages[-1])
        if not items and not config.allow_empty:
            raise Broken("the spider yielded no item (allow_empty accepts that)")
        records = [item for item in items if isinstance(item, dict)]
        self.check_fields(records, item_key=[config.item_key], ignore_fields=config.ignore_fields)
        compared = [self.compared(item) for item in items]
        return Reading(json_fingerprint(compared), items, compared)

    def diff(self, old: Any, new: Any) -> Diff:
        return diff_records(old or [], new, self.config.item_key)
