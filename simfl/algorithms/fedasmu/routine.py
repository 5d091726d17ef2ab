"""FedASMU's client: ask for the server's model in mid-job, merge it in, and learn when to ask."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PrivateAttr
from simpy import Event

from simfl.algorithms.fedasmu.controls import LARGEST_CREDIBLE, MergeControls, judge_merge, judge_merge_and_training
from simfl.algorithms.fedasmu.timing import MetaModel, QTable
from simfl.algorithms.fedasmu.worth import MergeWorths, pays
from simfl.parts import Course, Fraction, InputError, InputFile, Job, Reply, Routine, Server, Tensors, Trend, Update

_PARTS_OF_ONE_EPOCH = 5
_REQUESTS = Trend(
    name="requests",
    caption="Request slots, rewards, and the weights of the server's mix (alpha) and the client's merge (beta).",
    panels={"request_slot": "Request slot", "reward": "Reward", "weight": "Server weight", "beta": "Merge weight"},
)


class Refresh(Routine):
    columns = ("request_slot", "request_s", "merged_version", "beta", "reward", "last_slot", "slowness", "data_size")
    charts = (_REQUESTS,)

    request: Literal["learned", "timed", "first", "middle", "last", "random", "never"] = "learned"
    while_waiting: Literal["idle", "train"] = "idle"
    beta: Fraction | None = None
    """A fixed weight in the place of the dynamic one."""
    mu_beta: PositiveFloat = 1.0
    gamma: float = 1.0
    upsilon: float = 0.5
    learn_beta: bool = True
    beta_control_lr: NonNegativeFloat = 1e-4
    """The default of the next two."""
    gamma_lr: NonNegativeFloat | None = None
    upsilon_lr: NonNegativeFloat | None = None
    epsilon: Fraction = 0.1
    meta_model: bool = True
    meta_model_file: InputFile | None = None
    meta_lr: NonNegativeFloat = 1e-3
    baseline_rate: Fraction = 0.1
    q_learning: bool = True
    q_lr: Fraction = 0.1
    q_discount: float = Field(0.9, ge=0, lt=1)
    exploration_share: Fraction = 0.01
    """Under `timed`, the share of its time that a client may spend on requests that are not known to pay."""
    worth_rate: float = Field(0.02, gt=0, le=1)

    _meta: MetaModel | None = PrivateAttr(None)
    _worths: MergeWorths = PrivateAttr()
    _baseline: float = 0.0
    _longest_step_s: float = 0.0
    _largest_shard_size: int = 0

    def model_post_init(self, context: Any) -> None:
        learns_beta = self.learn_beta and self.beta is None and self.request != "never"
        if (self.gamma_lr or self.upsilon_lr) and not learns_beta:
            raise InputError("beta is not learned here, so leave out gamma_lr and upsilon_lr.")
        if self.meta_model_file:
            self._meta = MetaModel.load(self.meta_model_file)

    def on_start(self, server: Server) -> None:
        self._worths = MergeWorths(self.worth_rate)
        is_used = self.request == "learned" and self.meta_model
        self._meta = (self._meta or MetaModel(int(server.random("meta model").integers(2**31)))) if is_used else None

    def on_dispatch(self, server: Server, job: Job) -> None:
        parts = job.epochs if job.epochs > 1 else min(_PARTS_OF_ONE_EPOCH, job.total_steps)
        if self.request == "never" or parts <= 1:
            return
        if not self._longest_step_s:
            self._longest_step_s = max(map(server.step_s, range(server.client_count)))
            self._largest_shard_size = max(map(server.shard_size, range(server.client_count)))
        traits = [server.step_s(job.client) / self._longest_step_s, job.shard_size / self._largest_shard_size]
        job.notes |= {"last_slot": parts - 1, "traits": traits}
        job.log(last_slot=parts - 1, slowness=traits[0], data_size=traits[1])
        if self.request == "timed":
            job.notes["worths"] = self._worths.up_to(parts - 1)
        else:
            job.notes["slot"] = slot = self._choose_slot(job, parts - 1, traits)
            job.log(request_slot=slot)

    def run(self, job: Job) -> Course:
        if "worths" in job.notes:
            yield from self._train_until_asking_pays(job)
        elif slot := job.notes.get("slot"):
            yield self._train_to(job, slot)
        if job.is_interrupted:
            return
        if slot := job.notes.get("slot"):
            job.log(request_s=job.now_s)
            request = job.request_model()
            yield job.train(until=request) if self.while_waiting == "train" else request
            if request.triggered and request.value:
                replied_s = job.now_s
                job.notes["reward"] = yield from self._merge(job, request.value)
                job.state["merge_s"] = job.now_s - replied_s
            if self.request == "learned" and self.q_learning:
                self._learn_slot(job, slot)
        yield job.train()

    def on_arrival(self, server: Server, update: Update) -> None:
        notes = update.notes
        if self.request == "timed" and "trained" in notes:
            self._worths.add(notes["slot"], notes["reward"], notes["trained"])
        if self._meta and notes.get("is_metas_choice") and notes.get("reward") is not None:
            advantage = notes["reward"] - self._baseline
            self._meta.reinforce(notes["traits"], notes["last_slot"], notes["slot"], self.meta_lr * advantage)
            self._baseline += self.baseline_rate * advantage

    def artefacts(self) -> dict[str, Tensors]:
        return {"meta_model": self._meta.state_dict()} if self._meta else {}

    def _train_to(self, job: Job, slot: int) -> Event:
        return job.train(job.total_steps * slot // (job.notes["last_slot"] + 1) - job.steps_done)

    def _train_until_asking_pays(self, job: Job) -> Course:
        """It notes the slot at which it stops, if there is one."""
        worths, random = job.notes["worths"], job.random("request slot")
        cost_s = job.state.get("merge_s", 0.0) + job.download_s * (self.while_waiting == "idle")
        for slot in range(1, len(worths) + 1):
            before_s = job.now_s
            yield self._train_to(job, slot)
            if job.is_interrupted:
                return
            draw, allowance_s = random.random(), self.exploration_share * (job.now_s - before_s)
            explores = draw < self.epsilon / len(worths) and draw * cost_s < allowance_s
            if explores or pays(worths, slot, job.now_s - job.start_s, cost_s):
                job.notes["slot"] = slot
                job.log(request_slot=slot)
                return

    def _choose_slot(self, job: Job, last_slot: int, traits: list[float]) -> int:
        random = job.random("request slot")
        if table := job.state.get("q_table"):
            return int(table.choose(last_slot, self.epsilon, random))
        if self._meta:
            job.notes["is_metas_choice"] = True
            return self._meta.choose(traits, last_slot, self.epsilon, random)
        fixed = {"first": 1, "middle": (last_slot + 1) // 2, "last": last_slot}
        return fixed.get(self.request) or int(random.integers(1, last_slot + 1))

    def _merge(self, job: Job, reply: Reply) -> Generator[Event, Any, float | None]:
        """Returns the reward: how much the merge lowered the loss on one local batch. None if it diverged."""
        controls = job.state.get("merge_controls") or MergeControls(self.gamma, self.upsilon)
        at = (reply.version, job.start_version, self.mu_beta)
        beta = controls.beta(*at) if self.beta is None else self.beta
        if self.request == "timed":
            judged = yield job.probe(judge_merge_and_training, [job.model, reply.model, job.start_model], [beta])
        else:
            judged = yield job.probe(judge_merge, [job.model, reply.model], [beta])
        is_learning = self.request in ("learned", "timed")
        reward, loss_slope, *trained = job.graph.read(judged, default=[0.0, 0.0], decides_timing=is_learning)
        job.merge(reply.model, beta)
        job.log(merged_version=reply.version, beta=beta)
        if not all(abs(each) < LARGEST_CREDIBLE for each in (reward, loss_slope, *trained)):
            return None
        job.log(reward=reward)
        if trained:
            job.notes["trained"] = trained[0]
        if self.learn_beta and self.beta is None:
            lrs = [self.beta_control_lr if lr is None else lr for lr in (self.gamma_lr, self.upsilon_lr)]
            job.state["merge_controls"] = controls.descend(controls.beta_gradient(*at), loss_slope, lrs)
        return float(reward)

    def _learn_slot(self, job: Job, slot: int) -> None:
        table = job.state.get("q_table")
        if table and job.notes.get("reward") is not None:
            table = table.learned(slot, job.notes["last_slot"], job.notes["reward"], self.q_lr, self.q_discount)
        job.state["q_table"] = replace(table, slot=slot) if table else QTable(slot)
