/* The stub resolver. It answers from the rules alone, and never asks anyone else. */
#pragma once

struct gateway;

void dns_serve(struct gateway *g); /* answers some of the queries that wait */
/* Answers the rest, and records any that the kernel dropped. */
void dns_finish(struct gateway *g);
