/* What the program must know of the other toolkit's model files. The library chooses a format by a file's name. */
#ifndef QN_CLI_FOREIGN_H
#define QN_CLI_FOREIGN_H

#include "cli/cli.h"

/* The values of --format, and its help. */
extern const char export_formats[], export_formats_help[];
/* The file that stands for a model which takes up a whole folder. */
extern const char foreign_folder_program[];

/* Whether the path names such a model, or a folder. */
bool is_foreign_model(const char *path);
/* Whether --format, or without it the output's name, asks for the model as it is in such a file. */
bool keeps_stage(const invocation *call);
/* Gives the output the ending that --format implies. Prints why, and returns false, if the two disagree. */
bool complete_output_name(invocation *call);

#endif
