"""Running tasks, and following them as jobs."""

import logging
import time
from collections.abc import Iterator

from google.rpc import code_pb2
from grpc import ServicerContext

from mdpserve.errors import InvalidInput, JobFailed
from mdpserve.v1 import service_pb2 as api
from mdpserve.v1.job_pb2 import JOB_STATE_SUCCEEDED, Task
from mdpserve.v1.solution_pb2 import Solution
from mdpserve.wire.statuses import error_for
from mdpserve_server.admission import Admission
from mdpserve_server.answers import in_one_message
from mdpserve_server.ids import checked_id
from mdpserve_server.notifier import Notifier
from mdpserve_server.settings import Settings
from mdpserve_worker.store.jobs import Jobs, Record, Submission

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 2.0  # for what no notice announces, such as the last worker's death
_MAX_TTL_SECONDS = 1e10


def page_size(asked: int) -> int:
    return min(asked or 100, 1000)


class JobCalls:
    def __init__(
        self, jobs: Jobs, admission: Admission, notifier: Notifier, settings: Settings
    ) -> None:
        self._jobs, self._admission, self._notifier = jobs, admission, notifier
        self._settings = settings

    def Solve(self, request: api.SolveRequest, context: ServicerContext) -> api.SolveResponse:
        solution = self._run(Task(solve=request.task), request.options, request.view, context)
        return api.SolveResponse(solution=solution)

    def Evaluate(
        self, request: api.EvaluateRequest, context: ServicerContext
    ) -> api.EvaluateResponse:
        solution = self._run(Task(evaluate=request.task), request.options, request.view, context)
        return api.EvaluateResponse(solution=solution)

    def Learn(self, request: api.LearnRequest, context: ServicerContext) -> api.LearnResponse:
        solution = self._run(Task(learn=request.task), request.options, request.view, context)
        return api.LearnResponse(solution=solution)

    def Simulate(
        self, request: api.SimulateRequest, context: ServicerContext
    ) -> api.SimulateResponse:
        solution = self._run(Task(simulate=request.task), request.options, request.view, context)
        return api.SimulateResponse(solution=solution)

    def _run(
        self, task: Task, options: api.RunOptions, view: int, context: ServicerContext
    ) -> Solution:
        submission = self._admission.prepare(task, options, self._settings.result_ttl_seconds)
        job, _, first_part = self._attend(submission, context)
        if job.HasField("error"):
            raise error_for(code_pb2.Code.Name(job.error.code), job.error.reason, job.error.message)
        if first_part is None:
            raise JobFailed(f"{job.id} was cancelled before it had an answer")
        solution = in_one_message(first_part, view)
        solution.cached = job.cached
        return solution

    def _attend(self, submission: Submission, context: ServicerContext) -> Record:
        """Wait for the job's end, all the while telling Redis that someone still is."""
        job_id, grace = submission.head.id, self._settings.abandon_seconds
        pause = min(_RECHECK_SECONDS, grace / 4)
        with self._notifier.changes(job_id, context) as changes:
            record = self._submit(submission, pause + grace)
            while record.job.state != JOB_STATE_SUCCEEDED and not record.job.HasField("end_time"):
                changes.wait(pause)
                record = self._jobs.read(job_id, attend_seconds=pause + grace)
                if record.abandoned and record.job.HasField("end_time"):
                    record = self._submit(submission, pause + grace)  # we came back too late
        return record

    def _submit(self, submission: Submission, attend_seconds: float = 0) -> Record:
        max_queued = self._settings.max_queued_jobs
        return self._jobs.submit(submission, max_queued=max_queued, attend_seconds=attend_seconds)

    def SubmitJob(self, request: api.SubmitJobRequest, _: ServicerContext) -> api.SubmitJobResponse:
        ttl = self._settings.result_ttl_seconds
        if request.HasField("result_ttl_seconds"):
            ttl = request.result_ttl_seconds
        if not 0 < ttl <= _MAX_TTL_SECONDS:
            raise InvalidInput(f"result_ttl_seconds must be above 0 and at most 1e10, not {ttl}")
        job = self._submit(self._admission.prepare(request.task, request.options, ttl)).job
        log.info("job submitted", extra={"job_id": job.id, "kind": job.kind})
        return api.SubmitJobResponse(job=job)

    def GetJob(self, request: api.GetJobRequest, context: ServicerContext) -> api.GetJobResponse:
        end = time.monotonic() + request.wait_seconds
        with self._notifier.changes(checked_id(request.job_id, "job"), context) as changes:
            while True:
                job, left = self._jobs.read(request.job_id).job, end - time.monotonic()
                if job.HasField("end_time") or not left > 0:
                    return api.GetJobResponse(job=job)
                changes.wait(min(left, _RECHECK_SECONDS))

    def WatchJob(
        self, request: api.WatchJobRequest, context: ServicerContext
    ) -> Iterator[api.WatchJobResponse]:
        sent = None
        with self._notifier.changes(checked_id(request.job_id, "job"), context) as changes:
            while True:
                job = self._jobs.read(request.job_id).job
                if job != sent:
                    yield api.WatchJobResponse(job=job)
                if job.HasField("end_time"):
                    return
                sent = job
                changes.wait(_RECHECK_SECONDS)

    def CancelJob(self, request: api.CancelJobRequest, _: ServicerContext) -> api.CancelJobResponse:
        job = self._jobs.cancel(checked_id(request.job_id, "job"))
        log.info("job asked to stop", extra={"job_id": job.id})
        return api.CancelJobResponse(job=job)

    def ListJobs(self, request: api.ListJobsRequest, _: ServicerContext) -> api.ListJobsResponse:
        jobs, token = self._jobs.page(
            request.tags, request.state, page_size(request.page_size), request.page_token
        )
        return api.ListJobsResponse(jobs=jobs, next_page_token=token)

    def DeleteJob(self, request: api.DeleteJobRequest, _: ServicerContext) -> api.DeleteJobResponse:
        self._jobs.delete(checked_id(request.job_id, "job"))
        return api.DeleteJobResponse()
