"""Simulate tasks."""

from dataclasses import replace

from mdpserve.arrays import ModelArrays
from mdpserve.experience import Experience
from mdpserve.v1.job_pb2 import Progress
from mdpserve.v1.learning_pb2 import SimulateTask, SimulationReport
from mdpserve.v1.model_pb2 import BASIS_LOG, BASIS_SAMPLED_MODEL
from mdpserve_worker.contents import describe
from mdpserve_worker.engine import Termination
from mdpserve_worker.learning.run import Run
from mdpserve_worker.learning.settings import SimulateSettings
from mdpserve_worker.learning.simulation import Simulation
from mdpserve_worker.running.inputs import Inputs
from mdpserve_worker.running.library import Source
from mdpserve_worker.running.outcome import Outcome, outcome_without_tables, summary_of
from mdpserve_worker.running.sitting import Sitting


def run_simulation(
    task: SimulateTask, settings: SimulateSettings, model: Source[ModelArrays], sitting: Sitting
) -> Outcome | None:
    policies = Inputs(model, sitting.library).policies(task.policy)
    sitting.begin(settings.time_limit)
    simulation = Simulation(model.arrays, policies, settings)
    run = Run(simulation, None, settings.episodes)
    sitting.resume(run)
    sampled = replace(model, basis=BASIS_LOG if model.basis == BASIS_LOG else BASIS_SAMPLED_MODEL)

    def outcome_at(ending: Termination) -> Outcome:
        summary = summary_of(sampled, task.criterion, "simulation", ending, sitting.attempt.seconds)
        summary.seed = task.seed
        summary.simulation.CopyFrom(SimulationReport(**simulation.summary()._asdict()))
        return outcome_without_tables(summary)

    if (ending := sitting.drive(run, lambda: outcome_at("cancelled"), Progress)) is None:
        return None
    outcome = outcome_at(ending)
    if settings.record and (arrays := simulation.log()):
        log = Experience(arrays, model.states, model.actions)
        outcome.summary.simulation.experience_id = log.id
        outcome.products.append((log, describe(log)))
    return outcome
