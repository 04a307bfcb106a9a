/* Turns the messages of queue "outbox" into e-mails, in a mail server's pickup directory.
 *
 *     qbridge send outbox '{"to": "buyer@example.com", "subject": "Hello", "text": "..."}'
 *     email_worker /var/spool/pickup
 *
 * A file is outside the transaction, so a crash can make the handler run twice. The file is named
 * after the message's id, so the second run replaces the file of the first. */
#include <errno.h>
#include <fcntl.h>
#include <qbridge.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool write_mail(int directory, const char *id, const char *to, const char *subject,
                       const char *text)
{
    char temporary_name[64];
    char name[64];
    snprintf(temporary_name, sizeof temporary_name, ".%s", id);
    snprintf(name, sizeof name, "%s.eml", id);
    const int file =
        openat(directory, temporary_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
    if (file < 0)
        return false;
    const bool written =
        dprintf(file, "To: %s\r\nSubject: %s\r\n\r\n%s\r\n", to, subject, text) > 0 &&
        fsync(file) == 0;
    if (!written) {
        const int write_errno = errno;
        (void)close(file);
        errno = write_errno;
        return false;
    }
    return close(file) == 0 && renameat(directory, temporary_name, directory, name) == 0 &&
           fsync(directory) == 0;
}

static qbr_outcome deliver_mail(void *directory, const qbr_message *message, qbr_tx *tx,
                                qbr_error *reason)
{
    char *to = NULL;
    char *subject = NULL;
    char *text = NULL;
    qbr_outcome outcome = QBR_OUTCOME_REJECT;
    (void)tx;
    if (qbr_message_field(&to, message, "to", reason) != QBR_OK ||
        qbr_message_field(&subject, message, "subject", reason) != QBR_OK ||
        qbr_message_field(&text, message, "text", reason) != QBR_OK) {
        outcome = reason->status == QBR_ITEM ? QBR_OUTCOME_REJECT : QBR_OUTCOME_RETRY;
    } else if (!to || !subject || !text || strpbrk(to, "\r\n") || strpbrk(subject, "\r\n")) {
        snprintf(reason->message, sizeof reason->message,
                 "it needs a to and a subject, of one line each, and a text");
    } else if (write_mail(*(int *)directory, qbr_message_id(message), to, subject, text)) {
        outcome = QBR_OUTCOME_COMMIT;
    } else {
        /* Retry after a full disk, which the message did not cause. */
        outcome = errno == ENOSPC ? QBR_OUTCOME_RETRY : QBR_OUTCOME_STOP;
        snprintf(reason->message, sizeof reason->message, "cannot write to the pickup directory");
    }
    free(to);
    free(subject);
    free(text);
    return outcome;
}

int main(int argc, char **argv)
{
    int directory = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (directory < 0) {
        fputs("usage: email_worker DIRECTORY\n", stderr);
        return 2;
    }
    qbr_processor_options options = QBR_PROCESSOR_OPTIONS_INIT;
    options.queue = "outbox";
    options.handler = deliver_mail;
    options.context = &directory;

    qbr_node *node = NULL;
    qbr_processor *processor = NULL;
    qbr_error error;
    const bool succeeded = qbr_node_open(&node, NULL, QBR_NODE_EXISTING, &error) == QBR_OK &&
                           qbr_processor_new(&processor, node, &options, &error) == QBR_OK &&
                           qbr_processor_run(processor, &error) == QBR_OK;
    if (!succeeded)
        fprintf(stderr, "email_worker: %s\n", error.message);
    qbr_processor_free(processor);
    qbr_node_close(node);
    close(directory);
    return !succeeded;
}
