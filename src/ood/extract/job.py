"""Extraction from start to finish: plan each store, fill what is missing, publish."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ood.datasets.samples import Samples
from ood.errors import OodError, some
from ood.extract.encoders.spec import ModelSpec
from ood.extract.engine import Engine, ModelChanged
from ood.extract.fill import Filler, Target, check_skipped, count_skipped
from ood.extract.options import Running, Sampling
from ood.extract.plan import Plan, claim_of
from ood.extract.work import Work
from ood.presets import resolve
from ood.progress import progress
from ood.store.claims import Claim
from ood.store.draft import Draft
from ood.store.read import Store
from ood.store.revisions import publish
from ood.workspace import Workspace

log = logging.getLogger("ood")


def extract(
    workspace: Workspace,
    specs: Sequence[ModelSpec],
    work: Sequence[Work],
    running: Running,
) -> list[Store]:
    """A finished store for each piece of work and each model, in that order."""
    for spec in specs:
        if resolve(spec.model) != spec.model:
            log.info("%s is %s", spec.model, resolve(spec.model))
    stores = []
    with Engine(workspace, running) as engine:
        for samples, sampling, transform in work:
            models = [replace(spec, transform=transform) for spec in specs]
            report_absent(samples)
            claim = claim_of(samples)
            while samples.rows:
                try:
                    stores += _extract_split(engine, models, samples, claim, sampling)
                    break
                except ModelChanged:
                    log.info("A model's weights have changed since they were last used.")
    return stores


def report_absent(samples: Samples) -> None:
    if absent := samples.expected - len(samples.rows):
        such_as = some((row.id for row in samples.absent[:2]), 2)
        log.warning(
            "%s: %s of %s samples found; %s absent%s.",
            samples.title,
            *(f"{count:,}" for count in (len(samples.rows), samples.expected, absent)),
            f", such as {such_as}" if such_as else "",
        )


def _extract_split(
    engine: Engine, specs: Sequence[ModelSpec], samples: Samples, claim: Claim, sampling: Sampling
) -> list[Store]:
    plans = [
        Plan(
            engine.workspace, spec, engine.describe(spec), samples, claim, sampling, engine.running
        )
        for spec in specs
    ]
    stores = [plan.finished() for plan in plans]
    targets = []
    for plan, store in zip(plans, stores, strict=True):
        if store:
            log.info("%s is up to date.", plan.subject.title)
        elif draft := _draft(engine, plan):
            targets.append(Target(plan, draft))
    if targets:
        _fill(engine, samples, targets)
    for target in targets:
        count_skipped(target)
        check_skipped(target)
        publish(target.draft, claim)
        log.info(
            "%s: %s encoded in %s, %s reused.",
            target.plan.subject.title,
            f"{target.encoded:,}",
            target.draft.header.precision,
            f"{target.reused:,}",
        )
    return [
        _reported(store or plan.finished(retried=True), plan)
        for plan, store in zip(plans, stores, strict=True)
    ]


def _draft(engine: Engine, plan: Plan) -> Draft | None:
    if draft := plan.draft():
        if plan.running.retry_skipped:
            draft.forget_skipped()
        return draft
    precision = plan.settled_precision() or engine.choose_precision(plan)
    if not plan.same_recipe(precision):  # every row needs the model, so fail before making a draft
        engine.encoder(plan, precision)
    return plan.begin(precision, engine.made_with())


def _fill(engine: Engine, samples: Samples, targets: list[Target]) -> None:
    filler, header = Filler(engine, samples, targets), targets[0].draft.header
    chunks = filler.missing(range(header.chunks))
    left = sum(len(range(header.rows)[header.span(chunk)]) for chunk in chunks)
    if left < header.rows:
        log.info("%s: resuming; %d of %d chunks remain.", samples.title, len(chunks), header.chunks)
    for target in targets:
        count_skipped(target)
    with progress(samples.title, header.rows, f"{samples.media}s", header.rows - left) as advance:
        filler.fill(chunks, advance)


def _reported(store: Store | None, plan: Plan) -> Store:
    if store is None:
        raise OodError(f"{plan.subject.title} changed on disk while it was written; run again.")
    if store.header.skipped:
        reasons = some((f"{id} ({why})" for id, why in store.skipped.items()), 3)
        log.warning(
            "%s: %d unreadable, left out: %s", store.header.title, len(store.skipped), reasons
        )
    return store
