/* No lock may be held across a call to the driver, which may run the program's callbacks or wait
 * for a thread that does. A remedy that finds an object under its lock borrows it instead: until
 * the loan ends, releases of the object are left to the borrower. The driver's count of references,
 * which the program can see, stays as it is. Every function here needs the remedy's lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* It lives on the borrower's stack. */
struct loan {
    void *object;
    unsigned releases;
    struct loan *next;
};

static inline void loan_begin(struct loan **loans, struct loan *loan, void *object) {
    *loan = (struct loan){object, 0, *loans};
    *loans = loan;
}

/* False if nobody has borrowed it, so that the caller must release it. */
static inline bool loan_takes_releases(struct loan *loans, const void *object, unsigned releases) {
    while (loans && loans->object != object)
        loans = loans->next;
    if (loans)
        loans->releases += releases;
    return loans;
}

/* Leaves in `releases` those that the borrower must now make. */
static inline void loan_end(struct loan **loans, struct loan *loan) {
    struct loan **link = loans;
    while (*link && *link != loan)
        link = &(*link)->next;
    if (*link)
        *link = loan->next;
    if (loan_takes_releases(*loans, loan->object, loan->releases))
        loan->releases = 0;
}
