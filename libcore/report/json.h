#pragma once

/* Writes JSON into a buffer, one value a line. The commas are added automatically. */

#include "libcore/report/table.h"

/* Opens an object or an array with '{' or '['. `key` is NULL except inside an object. */
void json_open(struct buffer *out, const char *key, char bracket);
void json_close(struct buffer *out, char bracket);
/* Closes the outermost object and ends the line. */
void json_end_line(struct buffer *out);

/* A byte that is not UTF-8 is written as the lone surrogate \udc80 to \udcff that ends in it. */
void json_value(struct buffer *out, const char *key, struct value value);
void json_text(struct buffer *out, const char *key, const char *text); /* null for NULL */
/* The same, but an address is a string like "0x7f00", since JSON's readers round large numbers. */
void json_cell(struct buffer *out, const char *key, struct value value, enum unit unit);
/* A row's cells, as members of the object that is open. */
void json_members(struct buffer *out, const struct column_list *columns, const void *row);
/* A row as an object with all its schema's columns. */
void json_object(struct buffer *out, const char *key, const struct schema *schema, const void *row);
/* An array with an object for each line. */
void json_listing(struct buffer *out, const char *key, const struct column_list *columns,
                  const struct listing *listing);
/* The same for a whole table, with all its schema's columns, in an order. */
void json_sorted(struct buffer *out, const char *key, const struct schema *schema,
                 const struct table *table, struct sort_key order);
