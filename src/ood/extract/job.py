"""Extraction from start to finish: plan each store, fill what is missing, publish."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from ood.datasets.samples import Samples
from ood.errors import OodError, some
from ood.extract.crews import Crew, hire, spread
from ood.extract.encoders.spec import ModelSpec, recall
from ood.extract.engine import Engine, ModelChanged
from ood.extract.fill import Tally
from ood.extract.options import Running, Sampling
from ood.extract.plan import Plan, claim_of
from ood.extract.reading import Order
from ood.extract.work import Work
from ood.presets import resolve
from ood.progress import progress
from ood.store.claims import Claim
from ood.store.draft import Draft
from ood.store.read import Store
from ood.store.revisions import publish
from ood.workspace import Workspace

log = logging.getLogger("ood")

_TRIAL_SAMPLES = 8
_SAMPLINGS_A_DECODE = 8  # such as perturbations; the inputs of all are in memory together

Job = tuple[ModelSpec, Sampling]


def extract(
    workspace: Workspace,
    specs: Sequence[ModelSpec],
    work: Sequence[Work],
    running: Running,
) -> list[Store]:
    """A store for each piece of work and each model, in that order; finished, but for shards."""
    for spec in specs:
        if not spec.local and resolve(spec.model) != spec.model:
            log.info("%s is %s", spec.model, resolve(spec.model))
    stores = []
    with hire(workspace, running) as crew:
        for samples, same in groupby(work, lambda one: one.samples):
            report_absent(samples)
            claim = claim_of(samples)
            while samples.rows and (part := list(islice(same, _SAMPLINGS_A_DECODE))):
                stores += _with_current_weights(crew, _jobs(specs, part), samples, claim)
    return stores


def finished_stores(
    workspace: Workspace, specs: Sequence[ModelSpec], work: Sequence[Work], running: Running
) -> list[Store | None]:
    """What `extract` would return, with None for each store that it would have to make."""
    stores = []
    with Engine(workspace, running) as engine:
        for samples, same in groupby(work, lambda one: one.samples):
            claim = claim_of(samples)
            for spec, sampling in _jobs(specs, list(same)) if samples.rows else ():
                described = engine.describe(spec) if spec.local else recall(workspace, spec)
                job = (samples, claim, sampling, running)
                stores.append(
                    Plan(workspace, spec, described, *job).finished() if described else None
                )
    return stores


def _jobs(specs: Sequence[ModelSpec], work: Sequence[Work]) -> list[Job]:
    return [
        (replace(spec, transform=one.transform), one.sampling) for one in work for spec in specs
    ]


def _with_current_weights(
    crew: Crew, jobs: list[Job], samples: Samples, claim: Claim
) -> list[Store]:
    for _ in range(len(jobs) + 1):
        try:
            return _extract_split(crew, jobs, samples, claim)
        except ModelChanged:
            log.info("A model's weights have changed since they were last used.")
    raise OodError("The model has other weights each time, or in each place, that it is loaded.")


def report_absent(samples: Samples) -> None:
    if absent := samples.expected - len(samples.rows):
        such_as = some((row.id for row in samples.absent[:2]), 2)
        log.warning(
            "%s: %s of %s samples found; %s absent%s.",
            samples.title,
            *(f"{count:,}" for count in (len(samples.rows), samples.expected, absent)),
            f", such as {such_as}" if such_as else "",
        )


def _extract_split(crew: Crew, jobs: list[Job], samples: Samples, claim: Claim) -> list[Store]:
    plans = [
        Plan(crew.workspace, spec, crew.describe(spec), samples, claim, sampling, crew.running)
        for spec, sampling in jobs
    ]
    stores = [plan.finished() for plan in plans]
    drafts: dict[Path, tuple[Plan, Draft]] = {}  # two names for one model share a draft
    for plan, store in zip(plans, stores, strict=True):
        if store:
            log.info("%s is up to date.", plan.title)
        elif draft := _draft(crew, plan):
            drafts[draft.path] = plan, draft
    tally = _fill(crew, list(drafts.values())) if drafts else Tally()
    for path, (plan, draft) in drafts.items():
        publish(draft, claim)
        log.info(
            "%s: %s encoded in %s, %s reused.",
            plan.title,
            f"{tally[path, 'encoded']:,}",
            draft.header.precision,
            f"{tally[path, 'reused']:,}",
        )
    return [_reported(store or _outcome(plan)) for plan, store in zip(plans, stores, strict=True)]


def _draft(crew: Crew, plan: Plan) -> Draft | None:
    if draft := plan.draft():
        if plan.running.retry_skipped:
            draft.forget_skipped()
        return draft
    precision = plan.settled_precision()
    if precision is None:
        rows, root = plan.samples.rows, plan.samples.root
        places = np.unique(np.linspace(0, len(rows) - 1, _TRIAL_SAMPLES).astype(int))
        trial = [(root / str(rows[place].path), rows[place]) for place in places]
        precision, favoured = crew.choose_precision(plan.spec, plan.description, plan.recipe, trial)
        if favoured not in (None, precision):
            log.info("%s: %s changes the features too much; using fp32.", plan.title, favoured)
    if not plan.same_recipe(precision):  # every row needs the model, so fail before making a draft
        crew.ready(plan.spec, plan.description, precision)
    return plan.begin(precision, crew.made_with())


def _fill(crew: Crew, drafts: list[tuple[Plan, Draft]]) -> Tally:
    plan, header = drafts[0][0], drafts[0][1].header
    samples, share = plan.samples, plan.running.share(header.chunks)
    chunks = [chunk for chunk in share if not all(draft.has(chunk) for _, draft in drafts)]
    if len(chunks) < len(share):
        log.info("%s: resuming; %d of %d chunks remain.", samples.title, len(chunks), len(share))
    gaps = [_Gaps(*pair) for pair in drafts]

    def check(*written: int) -> None:
        for one in gaps:
            one.check(written)

    check(*range(header.chunks))
    order = Order(
        {draft.path: (one.spec, one.description) for one, draft in drafts},
        chunks,
        samples.root,
        samples.rows,
        plan.claim.stamps,
    )
    total, left = (
        sum(len(range(header.rows)[header.span(chunk)]) for chunk in part)
        for part in (share, chunks)
    )
    with progress(samples.title, total, f"{samples.media}s", total - left) as advance:
        tally = spread(crew, order, header, advance, check)
    check(*range(header.chunks))  # with what other shards have met
    return tally


class _Gaps:
    """The samples of a draft that could not be read, in this run or any other."""

    def __init__(self, plan: Plan, draft: Draft) -> None:
        self.plan, self.draft = plan, draft
        self.reasons: dict[int, str] = {}

    def check(self, chunks: Sequence[int]) -> None:
        for chunk in chunks:
            if receipt := self.draft.receipt(chunk):
                numbered = enumerate(receipt.reasons, self.draft.header.span(chunk).start)
                self.reasons |= {row: why for row, why in numbered if why}
        rows, most = self.plan.samples.rows, self.plan.running.max_skipped
        if 100 * len(self.reasons) > most * len(rows):
            examples = islice(sorted(self.reasons.items()), 5)
            raise OodError(
                f"{self.plan.subject.title}: {len(self.reasons):,} of {len(rows):,} samples cannot "
                f"be read, more than the {most:g}% that --max-skipped allows:\n"
                + "".join(f"  {rows[row].path}: {why}\n" for row, why in examples)
                + "The work so far is kept. Mend those files or raise --max-skipped, and run again."
            )


def _outcome(plan: Plan) -> Store:
    with plan.workspace.lock():
        if store := plan.finished(retried=True):
            return store
        if plan.running.shard and (draft := plan.draft()):
            log.info(
                "%s: this shard is done; the last one completes the store.", draft.header.title
            )
            return Store(draft.path)
    raise OodError(f"{plan.subject.title} changed on disk while it was written; run again.")


def _reported(store: Store) -> Store:
    if store.header.skipped:
        reasons = some((f"{id} ({why})" for id, why in store.skipped.items()), 3)
        title = store.header.title
        log.warning("%s: %d unreadable, left out: %s", title, len(store.skipped), reasons)
    return store
