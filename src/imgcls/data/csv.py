"""A table of ids and labels, with a folder of images: the Kaggle layout."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import SettingError, UserError
from ..spec import DataSpec, Preprocess
from ..system.files import existing_path
from ..tasks.kinds import TASKS
from .datamodule import ImageDataModule
from .detection.columns import MissingKeysError
from .detection.layout_advice import offer
from .detection.own_guesses import refuse_guesses
from .detection.sources import TableSource, table_sources
from .editing.missing import drop_missing_labels
from .listing.tables import TableKeys, list_tables
from .preparing.splits import count_own_folds
from .samples import Listing


class CsvDataModule(ImageDataModule):
    """Reads a table with a row for each image. configs/data/csv.yaml explains the arguments."""

    def __init__(
        self,
        table: str | Path | None,
        images: str | Path | None = None,
        id_column: str | list[str] | None = None,
        label_column: str | list[str] | None = None,
        group_column: str | None = "auto",
        split_column: str | None = "auto",
        keep_columns: str | list[str] | None = None,
        val_table: str | Path | None = None,
        test_table: str | Path | None = None,
        uncertain: str | int | None = None,
        votes: bool = False,
        sheet: str | None = None,
        targets: str | list[str] | dict[str, str] | None = None,
        input_columns: str | list[str] | dict[str, str] | None = None,
        missing_values: str | float | list[str | float] | None = "auto",
        subject_column: str | None = None,
        box_columns: list[str] | None = None,
        boxes: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(group_column=group_column, **options)
        self.table = existing_path(table, "data.table")
        others = {"val": val_table, "test": test_table}
        self.split_tables = {
            split: existing_path(path, f"data.{split}_table") for split, path in others.items() if path
        }
        self.images = existing_path(images, "data.images") if images else None
        self.images_folder: Path = self.images or self.table.parent
        self.name = self.table.stem

        uncertain = None if uncertain is None else str(uncertain)
        if uncertain not in (None, "ignore", "0", "1"):
            raise SettingError(f"data.uncertain={uncertain} must be ignore, 0 or 1.")
        if votes not in (True, False):
            raise SettingError(f"data.votes={votes} must be true or false.")
        if val_table and split_column not in ("auto", None):
            raise SettingError("data.val_table and data.split_column both say what validates. Remove one of them.")
        tasks = _kinds_of(targets, "targets", list(TASKS), "task")
        self.input_kinds = _kinds_of(input_columns, "input_columns", ["number", "category", "date"], "kind of column")
        self.missing_values = None if missing_values == "auto" else tuple(_names(missing_values))
        if tasks and (label_column or uncertain or votes or self.options.task not in ("auto", "targets")):
            raise SettingError(
                "data.targets names the labels and their tasks, as in '{kind:multiclass,severity:ordinal}'. Remove "
                "data.label_column, data.task, data.uncertain and data.votes."
            )
        if boxes not in (True, False) or (boxes and box_columns):
            raise SettingError("data.boxes is true for COCO and Pascal VOC, and a table takes data.box_columns alone.")
        self.sheet, self.subject_column = sheet, subject_column
        self.boxes, self.box_columns = boxes, _names(box_columns)
        self.views = _names(id_column) if isinstance(id_column, list | tuple) else []
        self.keys = TableKeys(
            next(iter(_names(id_column)), None),
            list(tasks) or label_column,
            None if group_column == "auto" else group_column,
            None if split_column == "auto" else split_column,
            _names(keep_columns),
            uncertain,
            finds_groups=group_column == "auto",
            finds_splits=split_column == "auto",
            has_folds=self.options.fold is not None,
            votes=votes,
            targets=tasks,
            input_columns=list(self.input_kinds),
        )

    def follow(self, spec: DataSpec, preprocess: Preprocess) -> None:
        """Also read -1, and the names of the classes, as the model's table was read."""
        super().follow(spec, preprocess)
        self.keys = replace(
            self.keys,
            uncertain=self.keys.uncertain or spec.decisions.get("uncertain"),
            votes=self.keys.votes or "votes" in spec.decisions,
            known_classes=self.known_classes,
            input_columns=[column.name for column in spec.inputs],
        )
        if self.missing_values is None:
            self.missing_values = spec.decisions.get("missing_values")
        if spec.targets and set(self.keys.targets or spec.targets) == set(spec.targets):
            tasks = {name: own.task for name, own in spec.targets.items()}
            self.keys = replace(self.keys, targets=tasks, label_column=list(tasks))

    def list_samples(self) -> Listing:
        for path in (self.table, *self.split_tables.values()):
            refuse_guesses(path)
        tables = [(None, self.table), *self.split_tables.items()]
        sources = [source for split, path in tables for source in self._sources(path, split)]
        try:
            listing = list_tables(sources, self.options.task, self._keys_for(sources[0].table.header))
        except MissingKeysError as error:
            raise UserError(f"{error}{self._likely_command(error.keys)}") from error
        if count_own_folds(listing.samples) == 2 and self.options.fold is None and self.options.val_fraction:
            raise UserError(
                "data.split_column has two numbers. Say which one validates: data.fold=0 for the lower, "
                "data.fold=1 for the higher."
            )
        listing.input_kinds, listing.missing_values = self.input_kinds, self.missing_values
        listing.keeps_spellings = self.options.classes_as_typed
        if self.missing_values is not None:
            listing.decisions["missing_values"] = self.missing_values
        drop_missing_labels(listing)
        return listing

    def _sources(self, path: Path, split: str | None) -> list[TableSource]:
        if self.boxes:
            from .boxes.annotations import annotation_source

            return [annotation_source(path, self.images, split, self.options.encoding)]
        return table_sources(path, self.images, split, self.options.encoding, self.sheet, self.known_classes)

    def _keys_for(self, header: list[str]) -> TableKeys:
        """With the readers of subjects and boxes: those that the keys name, or else those of the model."""
        stored, keys = self._model.decisions if self._model else {}, self.keys
        column, views = self.subject_column, self.views
        if not self.options.subject_pattern and (subjects := stored.get("subjects")):
            from .subjects import views_in

            column = column or (subjects.get("column") if subjects.get("column") in header else None)
            views = views if keys.id_column else views_in(header, subjects)
        if column or views:
            from .subjects import SubjectRows

            keys = replace(
                keys, id_column=views[0] if views else keys.id_column, row_readers=[SubjectRows(column, views)]
            )
        if self.boxes or self.box_columns or "boxes" in stored:
            from .boxes.keys import with_boxes

            keys = with_boxes(keys, header, self.boxes, self.box_columns, self.options.box_margin, self._model)
        return keys

    def _likely_command(self, missing: dict[str, str]) -> str:
        tables = {f"{split}_table": path for split, path in self.split_tables.items()}
        given = {"table": self.table, **tables, "images": self.images, **vars(self.keys), "known_classes": None}
        for name in ("finds_groups", "finds_splits", "has_folds", "targets"):
            del given[name]
        given |= {"sheet": self.sheet, "subject_column": self.subject_column, "box_columns": self.box_columns}
        given["id_column"] = self.views or self.keys.id_column
        given["task"] = None if self.options.task == "auto" else self.options.task
        given["encoding"] = None if self.options.encoding == "utf-8" else self.options.encoding
        return offer("csv", given | missing) if missing else ""


def _names(columns: object) -> list[str]:
    return list(dict.fromkeys(map(str, columns if isinstance(columns, list | tuple) else [columns] if columns else [])))


def _kinds_of(columns: object, key: str, choices: list[str], what: str) -> dict[str, str]:
    """From a mapping of columns to their kinds, or from a list of columns."""
    if not isinstance(columns, dict):
        return dict.fromkeys(_names(columns), "auto")
    kinds = {str(name): kind for name, kind in columns.items()}
    if unknown := [kind for kind in kinds.values() if kind not in ("auto", *choices)]:
        raise SettingError(f"data.{key}: {unknown[0]} is no {what}. Choose auto, {', '.join(choices)}.")
    return kinds
