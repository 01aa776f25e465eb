"""Limits shared across subjects. A limit of one subject stands beside the code that holds it."""

MIB = 1024 * 1024

TARGET_FILE_BYTES = 4096 * MIB
EVIDENCE_FILE_BYTES = 2048 * MIB
TEXT_FILE_BYTES = 64 * MIB
WORKER_MEMORY_BYTES = 4096 * MIB
WORKER_START_SECONDS = 180.0
PATTERN_SECONDS = 5.0
REPLY_CHARACTERS = 30_000
