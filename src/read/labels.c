/* Patterns of barcodes, gene identifiers and headings. In a pattern '#' is a digit and '$' is the
 * end of a word; case is ignored. */
#include "read/labels.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static bool starts_like(const char *text, const char *pattern)
{
    for (; *pattern && *pattern != '$'; pattern++, text++)
        if (*pattern == '#' ? !isdigit((unsigned char)*text)
                            : tolower((unsigned char)*text) != *pattern)
            return false;
    return !*pattern || !isalnum((unsigned char)*text);
}

/* Looks at the start of every word, since labels are often joined, as in "MOUSE_Actb". */
static bool has_word(const char *label, const char *const *patterns)
{
    for (const char *at = label; *at; at++)
        if (at == label || !isalnum((unsigned char)at[-1]))
            for (const char *const *pattern = patterns; *pattern; pattern++)
                if (starts_like(at, *pattern))
                    return true;
    return false;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

nes_heading nes_heading_of(const char *label)
{
    static const char *const plain[] = {"",  "id", "index", "name",       "names",    "row",
                                        "x", "0",  "v1",    "unnamed: 0", "rownames", "row.names"};
    for (int i = 0; i < NES_COUNT(plain); i++)
        if (strcasecmp(label, plain[i]) == 0)
            return NES_PLAIN_HEADING;
    if (strpbrk(label, "0123456789"))
        return NES_NO_HEADING;
    bool cells = has_word(label, WORDS("cell", "barcode", "bc$", "spot", "sample", "obs"));
    bool genes = has_word(label, WORDS("gene", "feature", "symbol", "ensembl", "entrez", "probe",
                                       "transcript", "accession", "description"));
    return cells && genes ? NES_PLAIN_HEADING
           : cells        ? NES_CELL_HEADING
           : genes        ? NES_GENE_HEADING
                          : NES_NO_HEADING;
}

bool nes_is_total(const char *label)
{
    for (const char *const *word =
             WORDS("total", "totals", "total:", "grand total", "sum", "mean", "average");
         *word; word++)
        if (strcasecmp(label, *word) == 0)
            return true;
    return false;
}

static bool has_barcode(const char *label)
{
    for (const char *at = label; *(at += strcspn(at, "ACGT")); at += strspn(at, "ACGTN"))
        if (strspn(at, "ACGTN") >= 8)
            return true;
    return false;
}

void nes_weigh_label(nes_evidence *evidence, const char *label)
{
    evidence->n_labels++;
    if (has_barcode(label) ||
        has_word(label, WORDS("cell", "barcode", "spot", "sample", "srr#", "err###", "gsm###")))
        evidence->n_cells++;
    else if (has_word(label, WORDS("gene", "feature", "fbgn#", "wbgene#", "at#g#####", "pc#",
                                   "pc_#", "pca#", "pca_#", "latent", "scvi", "dim#", "dim_#")) ||
             (strstr(label, "ENS") && strstr(label, "000")))
        evidence->n_features++;
    else
        /* Families and housekeeping genes that any list of animal genes has. */
        evidence->n_symbols +=
            has_word(label, WORDS("rpl#", "rps#", "mt-co#", "mt-nd#", "actb$", "gapdh$", "malat1$",
                                  "b2m$", "eef#", "tmem#", "slc#", "znf#", "zfp#", "hla-", "cox#",
                                  "atp#", "nduf", "s100a", "cd3d$", "cd3e$", "cd74$", "ms4a1$",
                                  "nkg7$", "lyz$", "abca#", "a1bg$", "xkr4$", "col#a"));
}

int nes_verdict(const nes_evidence *evidence)
{
    if (2 * evidence->n_cells > evidence->n_labels)
        return 1;
    bool symbols = evidence->n_symbols >= 5 || 20 * evidence->n_symbols > evidence->n_labels;
    return symbols || 2 * evidence->n_features > evidence->n_labels ? -1 : 0;
}

bool nes_cut_ending(char *name, const char *ending)
{
    size_t length = strlen(name), cut = strlen(ending);
    bool found = length > cut && strcmp(name + length - cut, ending) == 0;
    if (found)
        name[length - cut] = '\0';
    return found;
}
