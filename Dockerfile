# docker build --tag shortlist .        See docs/deployment.md.
FROM python:3.11-bookworm AS build
ARG EXTRAS=postgres,s3
# Built as they come, hnswlib would need the CPU of this machine, and Polars one with AVX2.
ENV HNSWLIB_NO_NATIVE=1
WORKDIR /source
COPY . .
RUN python -m venv /opt/shortlist \
    && /opt/shortlist/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" "polars[rtcompat]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/shortlist /opt/shortlist
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data shortlist \
    && install --directory --owner shortlist --group shortlist --mode 700 /data
# Kernels are compiled on first use, for the CPU that runs them, and kept with the data.
ENV PATH=/opt/shortlist/bin:$PATH SHORTLIST_DIR=/data NUMBA_CACHE_DIR=/data/kernel-cache
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 50051 8080
ENTRYPOINT ["shortlist"]
CMD ["serve", "--host=0.0.0.0", "--http-port=8080", "--workers=0"]
