"""Finds what makes a valid dataset a bad one: leaks between splits, conflicts of labels, and dead records.

| Module | Does |
|---|---|
| `fields` | Chooses the pictures and the label from the schema. |
| `tasks` | Cuts the shards into runs of records. |
| `thumbnails` | Shrinks a picture, and describes it by a short vector. |
| `fingerprints` | Does that for a run of records, in one task, and reads the results of all tasks back. |
| `search` | Proposes pairs whose vectors are close. |
| `compare` | Lays the thumbnails of such a pair over each other, and decides. |
| `matches` | Joins those two, and keeps the best match of each pair of sources. |
| `findings` | Turns the pairs and counts into the `report`, which names sources. |
| `page` | Shows the report with its pictures. |
"""
