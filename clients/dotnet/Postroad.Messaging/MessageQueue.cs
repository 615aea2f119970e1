using System;
using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>A queue, named by any path or format name. Sending and reading are safe for many threads.</summary>
    public partial class MessageQueue : Component
    {
        public static readonly TimeSpan InfiniteTimeout = TimeSpan.FromMilliseconds(uint.MaxValue);
        public static readonly long InfiniteQueueSize = uint.MaxValue;

        private const string FormatNamePrefix = "FormatName:";

        private readonly SemaphoreSlim opening = new SemaphoreSlim(1);
        private string path;
        private bool denySharedReceive;
        private bool isDisposed;
        [AllowNull, MaybeNull]
        private PostroadConnection connection;
        /// <summary>Only an exclusive queue stays open on the computer between calls.</summary>
        [AllowNull, MaybeNull]
        private Lease exclusiveReader;
        /// <summary>Ends the waits and the cursors that were begun since the last <see cref="Close"/>.</summary>
        private CancellationTokenSource closing = new CancellationTokenSource();

        public MessageQueue()
            : this("")
        {
        }

        public MessageQueue(string path)
            : this(path, false)
        {
        }

        public MessageQueue(string path, QueueAccessMode accessMode)
            : this(path, false, false, accessMode)
        {
        }

        public MessageQueue(string path, bool sharedModeDenyReceive, bool enableCache = false, QueueAccessMode accessMode = QueueAccessMode.SendAndReceive)
        {
            if (accessMode == QueueAccessMode.PeekAndAdmin || accessMode == QueueAccessMode.ReceiveAndAdmin)
            {
                throw new NotSupportedException("The messages of an outgoing queue cannot be read; the console and the HTTP API show how many wait.");
            }
            this.path = path ?? "";
            denySharedReceive = sharedModeDenyReceive;
            AccessMode = accessMode;
        }

        /// <summary>Has no effect: connections are always shared.</summary>
        public static bool EnableConnectionCache { get; set; }

        /// <summary>The computer that is asked; <see cref="PostroadConnection.Default"/> unless set.</summary>
        public PostroadConnection Connection
        {
            get => connection ?? PostroadConnection.Default;
            set => Reopen(() => connection = value);
        }

        public string Path
        {
            get => path;
            set => Reopen(() => path = value ?? "");
        }

        /// <summary>Keeps other receivers out, from the first read until <see cref="Close"/>.</summary>
        public bool DenySharedReceive
        {
            get => denySharedReceive;
            set => Reopen(() => denySharedReceive = value);
        }

        public QueueAccessMode AccessMode { get; }
        public IMessageFormatter Formatter { get; set; } = new XmlMessageFormatter();
        public DefaultPropertiesToSend DefaultPropertiesToSend { get; set; } = new DefaultPropertiesToSend();
        public MessagePropertyFilter MessageReadPropertyFilter { get; set; } = new MessagePropertyFilter();

        /// <summary>Whether the access mode allows sending. Rights are checked by the send.</summary>
        public bool CanWrite => (AccessMode & QueueAccessMode.Send) != 0;

        /// <summary>Whether the queue can be opened for the reading that the access mode allows.</summary>
        public bool CanRead
        {
            get
            {
                try
                {
                    RequireAccess(AccessMode != QueueAccessMode.Send, "read");
                    if (ExclusiveReaderAsync().Block() == "")
                    {
                        OpenReaderAsync(!CanReceive).Block().EndAsync("DELETE", "").Block();
                    }
                    return true;
                }
                catch (MessageQueueException)
                {
                    return false;
                }
            }
        }

        internal CancellationToken Closing => closing.Token;
        private bool CanReceive => (AccessMode & QueueAccessMode.Receive) != 0;

        private string Route =>
            isDisposed ? throw new ObjectDisposedException(nameof(MessageQueue))
            : path.Trim() == "" ? throw new InvalidOperationException("The queue has no path; set Path first.")
            : Request.QueuePath(path);

        /// <summary>Has no effect.</summary>
        public static void ClearConnectionCache()
        {
        }

        public void Send(object obj) => SendAsync(obj).Block();

        public void Send(object obj, string label) => Send(obj, label, MessageQueueTransactionType.None);

        public void Send(object obj, MessageQueueTransaction transaction) => SendAsync(obj, transaction).Block();

        public void Send(object obj, MessageQueueTransactionType transactionType) => SendAsync(obj, transactionType).Block();

        public void Send(object obj, string label, MessageQueueTransaction transaction) =>
            SendAsync(obj, label ?? throw new ArgumentNullException(nameof(label)), new Scope(transaction), CancellationToken.None).Block();

        public void Send(object obj, string label, MessageQueueTransactionType transactionType) =>
            SendAsync(obj, label ?? throw new ArgumentNullException(nameof(label)), new Scope(transactionType), CancellationToken.None).Block();

        /// <summary>If this is cancelled, the message may be sent all the same.</summary>
        public Task SendAsync(object obj, CancellationToken cancellationToken = default(CancellationToken)) =>
            SendAsync(obj, null, Scope.None, cancellationToken);

        /// <summary>If this is cancelled, the message may be sent all the same.</summary>
        public Task SendAsync(object obj, MessageQueueTransactionType transactionType, CancellationToken cancellationToken = default(CancellationToken)) =>
            SendAsync(obj, null, new Scope(transactionType), cancellationToken);

        /// <summary>Cancelling this aborts the transaction.</summary>
        public Task SendAsync(object obj, MessageQueueTransaction transaction, CancellationToken cancellationToken = default(CancellationToken)) =>
            SendAsync(obj, null, new Scope(transaction), cancellationToken);

        /// <summary>Ends waits, cursors and exclusive access. The next call opens the queue again.</summary>
        public void Close()
        {
            Interlocked.Exchange(ref closing, new CancellationTokenSource()).Cancel();
            Interlocked.Exchange(ref exclusiveReader, null)?.EndAsync("DELETE", "").Block();
            Refresh();
        }

        /// <summary>A queue, or a comma list, that a message names.</summary>
        [return: MaybeNull]
        internal static MessageQueue Named(Json name, PostroadConnection connection)
        {
            var isLabel = name.Text.StartsWith("Label:", StringComparison.Ordinal);
            var formatNames = name.Text.Split(',').Select(one => one.Split('\\')[0].Contains("=") ? one : "DIRECT=OS:" + one);
            var path = isLabel ? name.Text : FormatNamePrefix + string.Join(",", formatNames);
            return name.IsNull ? null : new MessageQueue(path) { connection = connection };
        }

        protected override void Dispose(bool disposing)
        {
            if (disposing)
            {
                Close();
                isDisposed = true;
            }
            base.Dispose(disposing);
        }

        private async Task SendAsync(object obj, [AllowNull] string label, Scope scope, CancellationToken cancellation)
        {
            MessageQueueTransaction.RefuseAmbient();
            RequireAccess(CanWrite, "send");
            var request = new Request("POST", Route + "/messages");
            var message = obj as Message ?? new Message(obj ?? throw new ArgumentNullException(nameof(obj)), Formatter);
            var properties = obj is Message ? message : DefaultPropertiesToSend.Copy();
            properties.Label = label ?? properties.Label;
            var draft = message.ToDraft(properties);
            if (scope.Transaction != null)
            {
                await scope.Transaction.SendAsync(this, message, draft, cancellation).ConfigureAwait(false);
                return;
            }
            request.With("transactional", scope.IsSingle ? "true" : "false").Body = draft.ToString();
            // A key is written to disk, which is what an express message is meant to be spared.
            request.IsRepeatable = properties.Recoverable || scope.IsSingle;
            request.IdempotencyKey = request.IsRepeatable ? Guid.NewGuid().ToString("N") : "";
            var sent = await Connection.CallAsync(request, cancellation).ConfigureAwait(false);
            message.Identify(sent);
            Connection.Warn(sent);
        }

        private void Reopen(Action change)
        {
            Close();
            change();
        }

        private void RequireAccess(bool isAllowed, string verb)
        {
            if (!isAllowed)
            {
                throw new MessageQueueException(
                    MessageQueueErrorCode.AccessDenied, "access_denied", $"The access mode {AccessMode} cannot {verb}; open {path} with one that can.");
            }
        }

        private Task<Lease> OpenReaderAsync(bool peekOnly) => Lease.OpenAsync(
            Connection, "reader", new Fields().With("queue", path).With("peek_only", peekOnly).With("exclusive", denySharedReceive));

        /// <summary>The route of the exclusive reader, or nothing if the queue is shared.</summary>
        private async Task<string> ExclusiveReaderAsync()
        {
            if (!denySharedReceive)
            {
                return "";
            }
            await opening.WaitAsync().ConfigureAwait(false);
            try
            {
                return (exclusiveReader ?? (exclusiveReader = await OpenReaderAsync(!CanReceive).ConfigureAwait(false))).Path;
            }
            finally
            {
                opening.Release();
            }
        }
    }

    /// <summary>The transaction that an operation runs in: none, its own, or the program's.</summary>
    internal sealed class Scope
    {
        internal static readonly Scope None = new Scope(MessageQueueTransactionType.None);

        internal Scope(MessageQueueTransactionType type) => IsSingle = Enum.IsDefined(typeof(MessageQueueTransactionType), type)
            ? type == MessageQueueTransactionType.Single
            : throw new InvalidEnumArgumentException(nameof(type), (int)type, typeof(MessageQueueTransactionType));

        internal Scope(MessageQueueTransaction transaction) => Transaction = transaction ?? throw new ArgumentNullException(nameof(transaction));

        internal bool IsSingle { get; }
        [AllowNull, MaybeNull]
        internal MessageQueueTransaction Transaction { get; }
    }
}
