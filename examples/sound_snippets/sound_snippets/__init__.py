"""A new kind of record: short snippets of WAV files. Its parts are imported only when they are used."""

from shardwright.dataset import Kind

KIND = Kind(
    description="Snippets of sound, from mono 16-bit WAV files at 16 kHz.",
    job="sound_snippets.building:JOB",
    layout="sound_snippets.reading:LAYOUT",
    training="sound_snippets.reading:SnippetSteps",
    picture="sound_snippets.reading:PICTURE",
    demo="sound_snippets.building:make_inputs",
)
