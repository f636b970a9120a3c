FROM python:3.12.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY streamboost streamboost
RUN python -m venv /opt/streamboost \
    && /opt/streamboost/bin/pip install --no-cache-dir --constraint constraints.txt ".[registry,s3,sftp]"

FROM python:3.12.11-slim-bookworm
COPY --from=build /opt/streamboost /opt/streamboost
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home streamboost \
    && install --directory --owner streamboost --mode 0700 /state \
    && install --directory --owner streamboost /cache
ENV PATH=/opt/streamboost/bin:$PATH NUMBA_CACHE_DIR=/cache PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/streamboost
RUN streamboost compile
EXPOSE 9464
ENTRYPOINT ["streamboost"]
CMD ["--help"]
