"""The write path, which turns rows into numbered messages and delivers each to a server once.

A row is one time step of one environment, and a message holds the rows that a writer sends at once.
A call is what a writer is given at once: one row for each environment of a batch. Whatever goes to
the server is a request.

A row passes through these modules in order:

1. `row_writer` takes it from the caller, and drives the other parts. A user's nest has been made
   into a row by `row_spec`, and `hosted_writer` closes their writer at exit.
2. `row_buffer` holds a copy until `flush_rule` says that it is time to send.
3. `message_builder` numbers and encodes the message.
4. `outbox` puts it in a `resend_queue`, which keeps it until the server has saved it.
5. `sender` sends it from a thread of its own, and polls the server as `poll_schedule` says.
   It waits while `room` says that the buffer is holding its writers back.

`sluice_client.interrupt_safe` has the lock and the waits that let a caller go on after Ctrl-C.
"""
