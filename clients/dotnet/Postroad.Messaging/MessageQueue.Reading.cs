using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    // How peeking and receiving are done.
    public partial class MessageQueue : IEnumerable
    {
        private const int PageMessages = 1000;
        /// <summary>The longest wait of one request, short enough for proxies.</summary>
        private static readonly TimeSpan LongestPoll = TimeSpan.FromSeconds(25);

        /// <summary>Peeks at all that the queue holds.</summary>
        public Message[] GetAllMessages()
        {
            RequireAccess(AccessMode != QueueAccessMode.Send, "read");
            var all = new List<Message>();
            while (true)
            {
                var request = new Request("GET", Route + "/messages").With("count", PageMessages).With("after", all.LastOrDefault()?.LookupId ?? 0);
                var page = Connection.CallAsync(request).Block()["messages"].Items;
                if (page.Count == 0)
                {
                    return all.ToArray();
                }
                all.AddRange(page.Select(ToMessage));
            }
        }

        public Cursor CreateCursor() => CreateCursorAsync().Block();

        public MessageEnumerator GetMessageEnumerator2() => new MessageEnumerator(this);

        /// <summary>The same as <see cref="GetMessageEnumerator2"/>.</summary>
        public MessageEnumerator GetMessageEnumerator() => GetMessageEnumerator2();

        public IEnumerator GetEnumerator() => GetMessageEnumerator2();

        internal async Task<Message> ReadAsync(Read read, CancellationToken cancellation = default(CancellationToken))
        {
            RequireAccess(read.Scope == null ? AccessMode != QueueAccessMode.Send : CanReceive, read.Scope == null ? "peek" : "receive");
            if (read.Scope != null)
            {
                MessageQueueTransaction.RefuseAmbient();
            }
            var closed = Closing;
            using (var either = CancellationTokenSource.CreateLinkedTokenSource(cancellation, closed))
            {
                try
                {
                    var found = read.Scope?.IsSingle == true ? ReceiveAloneAsync(read, either.Token) : PollAsync(read, either.Token);
                    return await found.ConfigureAwait(false);
                }
                catch (OperationCanceledException)
                {
                    cancellation.ThrowIfCancellationRequested();
                    throw new MessageQueueException(MessageQueueErrorCode.OperationCanceled, "cancelled", $"{path} was closed during the wait; nothing was received.");
                }
            }
        }

        private async Task<Message> ReceiveAloneAsync(Read read, CancellationToken cancellation)
        {
            var transaction = new MessageQueueTransaction();
            transaction.Begin();
            try
            {
                var message = await PollAsync(read.Taking(new Scope(transaction)), cancellation).ConfigureAwait(false);
                try
                {
                    await transaction.CommitAsync().ConfigureAwait(false);
                }
                catch (MessageQueueException failure) when (failure.Error == Errors.OutcomeUnknown)
                {
                    // It may be gone from its queue, and then this is the only copy.
                }
                return message;
            }
            catch
            {
                await transaction.AbortAsync().ConfigureAwait(false);
                throw;
            }
        }

        private async Task<Message> PollAsync(Read read, CancellationToken cancellation)
        {
            var waited = Stopwatch.StartNew();
            do
            {
                var left = read.Patience - waited.Elapsed;
                var wait = left < TimeSpan.Zero ? TimeSpan.Zero : left < LongestPoll ? left : LongestPoll;
                var answer = await AskAsync(read, wait, cancellation).ConfigureAwait(false);
                // Made before the message is confirmed, so that nothing can fail afterwards.
                var message = answer["messages"].Items.Select(ToMessage).FirstOrDefault();
                if (message != null && read.Keeper != null)
                {
                    read.Keeper(answer["lease"].Text);
                    return message;
                }
                if (message != null && await ConfirmAsync(answer["lease"]).ConfigureAwait(false))
                {
                    return message;
                }
                read.Steps = false;
            }
            while (waited.Elapsed < read.Patience);
            if (read.IsSearch)
            {
                throw new InvalidOperationException($"{path} holds no such message; peek to see what it holds now.");
            }
            throw new MessageQueueException(MessageQueueErrorCode.IOTimeout, "timeout", $"No message came to {path} within {read.Patience}; wait again, or longer.");
        }

        private async Task<Json> AskAsync(Read read, TimeSpan wait, CancellationToken cancellation)
        {
            for (var isFirstTry = true; ; isFirstTry = false)
            {
                var reader = await ExclusiveReaderAsync().ConfigureAwait(false);
                var request = RequestFor(read, reader == "" ? Route : reader).With("wait_seconds", wait.TotalSeconds.ToString("F3", System.Globalization.CultureInfo.InvariantCulture));
                request.Wait = wait;
                var transaction = read.Scope?.Transaction;
                // What a lost answer held comes back when its lease ends, but a cursor has moved on.
                request.IsRepeatable = transaction == null && read.Cursor == null;
                try
                {
                    return await (transaction?.ReceiveAsync(this, request, cancellation) ?? Connection.CallAsync(request, cancellation)).ConfigureAwait(false);
                }
                catch (MessageQueueException failure) when (failure.Error == Errors.InvalidHandle && reader != "")
                {
                    // The computer has restarted since the queue was opened.
                    if (exclusiveReader?.Path == reader)
                    {
                        Interlocked.Exchange(ref exclusiveReader, null)?.Dispose();
                    }
                    if (!isFirstTry || !request.IsRepeatable)
                    {
                        throw;
                    }
                }
            }
        }

        private Request RequestFor(Read read, string route)
        {
            var request =
                read.Cursor != null ? new Request("POST", read.Cursor.RouteIn(this) + (read.Scope != null ? "/receive" : read.Steps ? "/next" : "/current"))
                : read.Scope != null ? new Request("POST", route + "/receive")
                : new Request("GET", route + "/messages");
            if (read.Scope != null && read.Scope.Transaction == null)
            {
                request.With("lease_seconds", Connection.LeaseTime.TotalSeconds);
            }
            return read.Parameter == "" ? request : request.With(read.Parameter, read.Value);
        }

        /// <summary>False if the message has certainly gone back to its queue.</summary>
        private async Task<bool> ConfirmAsync(Json lease)
        {
            try
            {
                if (!lease.IsNull)
                {
                    await Connection.CallAsync(new Request("POST", $"leases/{lease.Text}/confirm") { IsRepeatable = true }).ConfigureAwait(false);
                }
                return true;
            }
            catch (MessageQueueException failure) when (failure.FollowsLostAnswer || failure.Error == Errors.InvalidHandle)
            {
                // If it may be gone, the program must have it: twice is better than never.
                return failure.FollowsLostAnswer;
            }
        }

        private async Task<Cursor> CreateCursorAsync()
        {
            RequireAccess(AccessMode != QueueAccessMode.Send, "read");
            var shared = await ExclusiveReaderAsync().ConfigureAwait(false);
            var own = shared == "" ? await OpenCursorReaderAsync().ConfigureAwait(false) : null;
            var cursors = (own?.Path ?? shared) + "/cursors";
            var created = await Connection.CallAsync(new Request("POST", cursors)).ConfigureAwait(false);
            return new Cursor(this, cursors + "/" + created["cursor"].Text, own);
        }

        /// <summary>A cursor does not say whether it will receive, and peeking needs less.</summary>
        private async Task<Lease> OpenCursorReaderAsync()
        {
            try
            {
                return await OpenReaderAsync(!CanReceive).ConfigureAwait(false);
            }
            catch (MessageQueueException failure) when (failure.MessageQueueErrorCode == MessageQueueErrorCode.AccessDenied
                || failure.MessageQueueErrorCode == MessageQueueErrorCode.SharingViolation)
            {
                return await OpenReaderAsync(true).ConfigureAwait(false);
            }
        }

        private Message ToMessage(Json fields) => new Message(fields, Connection, (IMessageFormatter)Formatter.Clone());
    }
}
