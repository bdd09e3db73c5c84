# From the top of the checkout, after a build: docker build -f deploy/agent-jobs/Dockerfile -t REGISTRY/sentry-agent .
# The guest sees this image's /usr, so install here whatever the tasks need.
FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends git ca-certificates && rm -rf /var/lib/apt/lists/*
COPY clients/python /tmp/client
RUN pip install --no-cache-dir /tmp/client && rm -r /tmp/client
COPY build/sentry-box examples/agent.py /usr/local/bin/
USER 1000:1000
