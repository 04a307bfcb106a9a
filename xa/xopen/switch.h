/* The types and constants of the X/Open XA interface, which no system header provides. */
#ifndef QB_XOPEN_SWITCH_H
#define QB_XOPEN_SWITCH_H

enum {
    XID_PART_SIZE = 64,
    XID_DATA_SIZE = 2 * XID_PART_SIZE
};

typedef struct xid_t {
    long formatID;
    long gtrid_length;
    long bqual_length;
    char data[XID_DATA_SIZE];
} XID;

struct xa_switch_t {
    char name[32];
    long flags;
    long version;
    int (*xa_open_entry)(char *info, int rmid, long flags);
    int (*xa_close_entry)(char *info, int rmid, long flags);
    int (*xa_start_entry)(XID *xid, int rmid, long flags);
    int (*xa_end_entry)(XID *xid, int rmid, long flags);
    int (*xa_rollback_entry)(XID *xid, int rmid, long flags);
    int (*xa_prepare_entry)(XID *xid, int rmid, long flags);
    int (*xa_commit_entry)(XID *xid, int rmid, long flags);
    int (*xa_recover_entry)(XID *xids, long count, int rmid, long flags);
    int (*xa_forget_entry)(XID *xid, int rmid, long flags);
    int (*xa_complete_entry)(int *handle, int *result, int rmid, long flags);
};

#define TMNOFLAGS 0L
#define TMREGISTER 0x00000001L
#define TMJOIN 0x00200000L
#define TMENDRSCAN 0x00800000L
#define TMSTARTRSCAN 0x01000000L
#define TMSUSPEND 0x02000000L
#define TMSUCCESS 0x04000000L
#define TMRESUME 0x08000000L
#define TMFAIL 0x20000000L
#define TMONEPHASE 0x40000000L
#define TMASYNC 0x80000000L

enum {
    XA_RBROLLBACK = 100, /* Codes from this one to XA_RBEND mean a rollback. */
    XA_RBINTEGRITY = 103,
    XA_RBEND = 107,
    XA_HEURHAZ = 8,
    XA_HEURCOM = 7,
    XA_HEURRB = 6,
    XA_HEURMIX = 5,
    XA_RDONLY = 3,
    XA_OK = 0,
    XAER_ASYNC = -2,
    XAER_RMERR = -3,
    XAER_NOTA = -4,
    XAER_INVAL = -5,
    XAER_PROTO = -6,
    XAER_RMFAIL = -7,
    XAER_DUPID = -8
};

#endif
