# This image already has make, git, gcc and Python's headers.
FROM python:3.12-bookworm
ENV LAB_FLAGS=--no-browser UV_LINK_MODE=copy
