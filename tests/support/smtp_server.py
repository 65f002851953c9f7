"""An SMTP server on loopback that keeps what it is sent."""

import email
import email.policy
import html
import socket
from contextlib import contextmanager

from aiosmtpd.controller import Controller

REFUSED = "closed@example.com"


class Mailbox:
    def __init__(self, port):
        self.mails = []
        extra = {"from_email": "warehouse@example.com", "disable_tls": True, "disable_ssl": True}
        self.connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": port, "extra": extra}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address == REFUSED:
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(Mail(envelope))
        return "250 OK"

    def to(self, address):
        return [mail for mail in self.mails if address in mail.recipients]


class Mail:
    def __init__(self, envelope):
        self.recipients, self.size = envelope.rcpt_tos, len(envelope.content)
        self.message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.subject, self.html = self.message["Subject"], self.message.get_body().get_content()
        self.text = html.unescape(self.html)
        self.files = {part.get_filename(): part.get_content() for part in self.message.iter_attachments()}


@contextmanager
def smtp_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    mailbox = Mailbox(port)
    server = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost", ready_timeout=30)
    server.start()
    try:
        yield mailbox
    finally:
        server.stop()
