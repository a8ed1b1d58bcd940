"""Strategy charts: how they play, and the files that people keep them in.

`files.read` takes a chart through these stages, each in a file of its own:

1. `sheets` decodes a file into lines of text cells.
2. `blocks` finds the grids on a sheet, or `listings` the cells that take a line each.
   `surrenders` reads those that are written out, and `margins` the legend and any stray cells.
3. `naming` settles which rows the names of the hands stand for, with the spellings in `labels`.
4. `reading` settles what each cell says, with the spellings in `plays`.
5. `completing` puts the cells together, and fills in what goes without saying.
6. `notes` makes sure that the remaining text gives no play that the chart lacks.
"""
