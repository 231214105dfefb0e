"""Writes a run's records to its folder as they arrive."""

import os
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.analysis.pair import Pair
from torchmatrix.errors import TorchmatrixError
from torchmatrix.measure.advice import word_failure
from torchmatrix.measure.workers.children import Children
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.measure.workers.refusals import word_gap, word_refusal
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.records import Ended, Gap, Loaded, Notice, Observed, Record, Round, Swept
from torchmatrix.model.run_log import RunLog
from torchmatrix.privacy import scrub, scrubbed, scrubbed_data
from torchmatrix.store.folder import RunFolder
from torchmatrix.store.upgrade import upgraded_records


def as_stored(found: Any) -> Any:
    """Return something as it will be read back, so that a resumed run decides the same."""
    return scrubbed_data(msgspec.json.decode(msgspec.json.encode(found)))


class OpenLog(RunLog):
    """The log of a run in progress, with whatever the folder holds already."""

    def __init__(self, folder: RunFolder, device_kind: str) -> None:
        super().__init__(upgraded_records(folder.records()))
        self._folder, self._device_kind = folder, device_kind
        # What failed before a resume, such as a download, may work now.
        self.columns = {name: info for name, info in self.columns.items() if info.status == "ok"}

    def record(self, record: Record) -> None:
        if isinstance(record, Round | Ended | Swept):
            self._folder.drop_results()
        self._folder.append(record)
        self.add(record)

    def observe(self, question: str, pair: Pair, found: Any) -> None:
        self.record(Observed(question=question, **pair.names(), found=as_stored(found)))

    def notice(self, text: str) -> None:
        if (text := scrub(text)) not in self.notices:
            self.record(Notice(text))

    def note_ending(self, case: Case, children: Children) -> None:
        """Record what a case's processes turned off and loaded, and refuse to pool rounds of an edited file."""
        for name in sorted(children.turned_off):
            self.notice(f"Turned off, so that nothing is published: {name}. --allow-publishing leaves it on.")
        for column, question, name, why in children.gaps:
            gap = Gap(question=question, case=case.id, column=column, name=name, why=why)
            if gap not in self.gaps[question, case.id, column]:
                self.record(gap)
        for refusal in children.refused:
            self.notice(word_refusal(refusal, case.short_name))
        for reason in children.unguarded:
            self.notice(word_gap(reason))
        for digests in children.sources:
            known = self.sources[case.id] | {os.path.basename(case.file): case.digest}
            if edited := [name for name, digest in digests.items() if (known.get(name) or digest) != digest]:
                raise TorchmatrixError(
                    f"{edited[0]} was edited after {case.id} began to be measured, and rounds of different code are "
                    "never pooled. Undo the edit and use --resume, or start a new run"
                )
            if new := {name: digest for name, digest in digests.items() if name not in known}:
                self.record(Loaded(case.id, new))

    def end_cell(self, stage: str, case: Case, column: Column, ended: CellEnded, step: int = 0) -> None:
        """Record that a cell is measured no further, why, and where."""
        message, traceback = word_failure(ended, case, column, self._device_kind, self._folder.log(column.id, case.id))
        file, line, code = ended.reply.get("place") or ("", 0, "")
        ending = Ended(
            stage=stage,
            case=case.id,
            column=column.id,
            status=ended.status,
            message=message,
            traceback=traceback,
            log="" if ended.status == "skipped" else self.log_name(column.id, case.id),
            file=case.short_name(file),
            line=line,
            code=code,
            step=step,
            process=ended.reply.get("process"),
            functions=tuple(ended.reply.get("functions", ())),
        )
        self.record(replace(scrubbed(ending), stage=stage, case=case.id, column=column.id))

    def log_name(self, column: str, name: str) -> str:
        """Return the path of a column's output, relative to the run folder."""
        return self._folder.relative(self._folder.log(column, name))
