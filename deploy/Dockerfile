FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
COPY pipelines pipelines
COPY simulators simulators
RUN python -m venv /opt/hemogate && /opt/hemogate/bin/pip install --no-cache-dir -c constraints.txt '.[serial,dask]'

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin hemogate \
    && install -d -o hemogate -g hemogate -m 0700 /var/lib/hemogate /var/cache/hemogate
COPY --from=build /opt/hemogate /opt/hemogate
ENV PATH=/opt/hemogate/bin:$PATH \
    HEMOGATE_STORE__DATA_DIR=/var/lib/hemogate \
    SQLITE_TMPDIR=/var/lib/hemogate \
    NUMBA_CACHE_DIR=/var/cache/hemogate/numba \
    MPLCONFIGDIR=/var/cache/hemogate/matplotlib
USER 10001
VOLUME /var/lib/hemogate /var/cache/hemogate
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/healthz')"]
ENTRYPOINT ["hemogate"]
CMD ["run"]
