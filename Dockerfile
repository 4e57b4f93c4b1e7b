FROM python:3.12-slim

RUN useradd --create-home --uid 10001 mdpserve
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY client /src/client
COPY server /src/server
COPY worker /src/worker
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[service]"

USER 10001
WORKDIR /home/mdpserve
# Compiled for this machine's processor. On another, a worker compiles them again as it starts.
RUN python -m mdpserve_worker.warming

EXPOSE 50051
CMD ["mdpserve-server"]
