using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>
    /// Sends and receives on transactional queues that take effect together or not at all.
    /// Disposing of it before the commit aborts it.
    /// </summary>
    public class MessageQueueTransaction : IDisposable
    {
        private readonly SemaphoreSlim turn = new SemaphoreSlim(1);
        private readonly List<Message> sent = new List<Message>();
        /// <summary>The queues that it has received from.</summary>
        private readonly HashSet<MessageQueue> sources = new HashSet<MessageQueue>();
        /// <summary>Opened by the first operation, whose queue tells which computer to ask.</summary>
        [AllowNull, MaybeNull]
        private Lease lease;

        public MessageQueueTransactionStatus Status { get; private set; } = MessageQueueTransactionStatus.Initialized;

        public void Begin()
        {
            if (Status == MessageQueueTransactionStatus.Pending)
            {
                throw new InvalidOperationException("The transaction has begun already; commit or abort it first.");
            }
            sources.Clear();
            Status = MessageQueueTransactionStatus.Pending;
        }

        /// <summary>
        /// Returns once the commit is on disk. If it throws, the transaction is aborted, unless
        /// <see cref="MessageQueueException.Error"/> is <c>outcome_unknown</c>.
        /// </summary>
        public void Commit() => CommitAsync().Block();

        /// <inheritdoc cref="Commit"/>
        public async Task CommitAsync()
        {
            await turn.WaitAsync().ConfigureAwait(false);
            try
            {
                RequirePending();
                var open = Interlocked.Exchange(ref lease, null);
                Status = MessageQueueTransactionStatus.Aborted;
                var answer = open == null ? Json.Null : await CommitAsync(open).ConfigureAwait(false);
                Status = MessageQueueTransactionStatus.Committed;
                Identify(answer);
                answer["sent"].Items.ForEach(item => open?.Connection.Warn(item));
            }
            finally
            {
                Identify(Json.Null);
                turn.Release();
            }
        }

        /// <summary>Does nothing if a failure has aborted the transaction already.</summary>
        public void Abort() => AbortAsync().Block();

        /// <inheritdoc cref="Abort"/>
        public Task AbortAsync()
        {
            if (Status != MessageQueueTransactionStatus.Aborted)
            {
                RequirePending();
            }
            Status = MessageQueueTransactionStatus.Aborted;
            Identify(Json.Null);
            // It does not wait for its turn, so that it can end a receive that waits.
            return Interlocked.Exchange(ref lease, null)?.EndAsync("POST", "/abort") ?? Task.CompletedTask;
        }

        public void Dispose()
        {
            Dispose(true);
            GC.SuppressFinalize(this);
        }

        internal static void RefuseAmbient()
        {
            if (System.Transactions.Transaction.Current != null)
            {
                throw new MessageQueueException(
                    MessageQueueErrorCode.TransactionEnlist,
                    "unsupported_operation",
                    "Postroad cannot join a TransactionScope, so this would not roll back with it; use a MessageQueueTransaction outside the scope, or within a scope with TransactionScopeOption.Suppress.");
            }
        }

        internal Task SendAsync(MessageQueue queue, Message message, Fields draft, CancellationToken cancellation) =>
            JoinAsync(queue, cancellation, async open =>
            {
                var body = new Fields().With("messages", new[] { draft }).ToString();
                var request = new Request("POST", open.Path + "/send/" + Uri.EscapeDataString(queue.Path)) { Body = body };
                var answer = await open.Connection.CallAsync(request, cancellation).ConfigureAwait(false);
                message.AwaitCommit();
                lock (sent)
                {
                    sent.Add(message);
                }
                return answer;
            });

        internal Task<Json> ReceiveAsync(MessageQueue queue, Request request, CancellationToken cancellation) =>
            JoinAsync(queue, cancellation, open =>
            {
                sources.Add(queue);
                return open.Connection.CallAsync(request.With("transaction", open.Id), cancellation);
            });

        protected virtual void Dispose(bool disposing)
        {
            if (disposing && Status == MessageQueueTransactionStatus.Pending)
            {
                Abort();
            }
        }

        private static Task<Json> CommitAsync(Lease open, string key) =>
            open.Connection.CallAsync(new Request("POST", open.Path + "/commit") { IdempotencyKey = key, IsRepeatable = true });

        private static MessageQueueException Lost(Exception cause) => new MessageQueueException(
            MessageQueueErrorCode.TransactionSequence,
            Errors.InvalidHandle,
            "The transaction was aborted, because its computer restarted or did not hear from this program; do it again.",
            cause);

        private static MessageQueueException Unknown(Exception cause) => new MessageQueueException(
            MessageQueueErrorCode.ServiceNotAvailable,
            Errors.OutcomeUnknown,
            "The answer to the commit was lost, so the transaction may or may not have been committed; look before you repeat it.",
            cause);

        private async Task<Json> CommitAsync(Lease open)
        {
            using (open)
            {
                try
                {
                    return await CommitAsync(open, open.Id).ConfigureAwait(false);
                }
                catch (MessageQueueException failure) when (failure.FollowsLostAnswer && failure.Error != Errors.OutcomeUnknown)
                {
                    var earlier = await AskAfterAsync(open, failure).ConfigureAwait(false);
                    return earlier["repeated"].IsTrue ? earlier : throw (failure.Error == Errors.InvalidHandle ? Lost(failure) : failure);
                }
                catch (MessageQueueException failure) when (failure.Error == Errors.InvalidHandle)
                {
                    throw Lost(failure);
                }
            }
        }

        /// <summary>
        /// Settles a commit whose answer was lost, by committing nothing under the same key. Either
        /// that repeats the first answer, or it uses up the key and the first can no longer succeed.
        /// </summary>
        private async Task<Json> AskAfterAsync(Lease open, Exception cause)
        {
            try
            {
                using (var empty = await Lease.OpenAsync(open.Connection, "transaction", new Fields()).ConfigureAwait(false))
                {
                    var answer = await CommitAsync(empty, open.Id).ConfigureAwait(false);
                    // A transaction that received from another computer left its key there.
                    var here = await Task.WhenAll(sources.Select(queue => queue.IsLocalAsync())).ConfigureAwait(false);
                    if (answer["repeated"].IsTrue || here.All(isLocal => isLocal))
                    {
                        return answer;
                    }
                }
            }
            catch (MessageQueueException failure)
            {
                cause = failure;
            }
            throw Unknown(cause);
        }

        private async Task<Json> JoinAsync(MessageQueue queue, CancellationToken cancellation, Func<Lease, Task<Json>> operation)
        {
            await turn.WaitAsync(cancellation).ConfigureAwait(false);
            try
            {
                RequirePending();
                var open = lease ?? (lease = await Lease.OpenAsync(queue.Connection, "transaction", new Fields()).ConfigureAwait(false));
                if (open.Connection != queue.Connection)
                {
                    throw new InvalidOperationException("A transaction cannot span two connections; give its queues the same one.");
                }
                return await operation(open).ConfigureAwait(false);
            }
            catch (Exception failure) when (failure is OperationCanceledException
                || (failure is MessageQueueException refusal && (refusal.FollowsLostAnswer || refusal.Error == Errors.InvalidHandle)))
            {
                // It may hold a message that the program never saw, which a commit would remove.
                await AbortAsync().ConfigureAwait(false);
                if ((failure as MessageQueueException)?.Error == Errors.InvalidHandle)
                {
                    throw Lost(failure);
                }
                throw;
            }
            finally
            {
                turn.Release();
            }
        }

        private void Identify(Json answer)
        {
            lock (sent)
            {
                for (var index = 0; index < sent.Count; index++)
                {
                    sent[index].Identify(answer["sent"].Items.ElementAtOrDefault(index) ?? Json.Null);
                }
                sent.Clear();
            }
        }

        private void RequirePending()
        {
            if (Status != MessageQueueTransactionStatus.Pending)
            {
                throw new InvalidOperationException($"The transaction is {Status}, not Pending; call Begin first.");
            }
        }
    }
}
