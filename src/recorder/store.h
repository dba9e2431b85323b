/*
 * store.h
 *		The recorder's files, as described in docs/formats.md.
 */
#ifndef MEMCTX_STORE_H
#define MEMCTX_STORE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#define RECORD_NAME_SIZE 48

/* Settings; the sizes are in kB. */
extern int memctx_record_threshold;
extern int memctx_record_interval;
extern int memctx_record_max_size;

/* record_file.c */
extern char *record_file_encode(const char *json, int encoding);
extern char *record_file_decode(const char *bytes, Size size, const char **problem);

/* store.c */
extern bool store_add(TimestampTz time, int pid, const char *contents, char *name);
extern bool store_remove(const char *name);
extern void store_trim(int64 max_bytes);
extern void store_disown_inherited(void);
extern List *store_list(int elevel);
extern char *store_read(const char *name);

/* worker.c */
extern void recorder_preload(void);

#endif /* MEMCTX_STORE_H */
