using System;
using System.Diagnostics.CodeAnalysis;
using System.Threading;
using System.Threading.Tasks;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    /// <summary>
    /// A message that is kept from other readers while the program handles it, for however long.
    /// Disposing of it before it is settled aborts it.
    /// </summary>
    public sealed class HeldMessage : IDisposable
    {
        [AllowNull, MaybeNull]
        private Lease lease;

        private HeldMessage(Message message, Lease lease)
        {
            Message = message;
            this.lease = lease;
        }

        public Message Message { get; }

        /// <summary>
        /// Removes the message from its queue. If this throws, the message comes again, unless
        /// <see cref="MessageQueueException.Error"/> is <c>outcome_unknown</c>: then it may.
        /// </summary>
        public void Confirm() => ConfirmAsync().Block();

        /// <inheritdoc cref="Confirm"/>
        public Task ConfirmAsync() => RemoveAsync("/confirm");

        /// <summary>Removes the message as one that cannot be processed, which its sender may have asked to hear of.</summary>
        public void Reject() => RejectAsync().Block();

        /// <inheritdoc cref="Reject"/>
        public Task RejectAsync() => RemoveAsync("/reject");

        /// <summary>Puts the message back in its place, and counts a failed attempt toward the queue's retry limit.</summary>
        public void Abort() => AbortAsync().Block();

        /// <inheritdoc cref="Abort"/>
        public Task AbortAsync() => Take().EndAsync("POST", "/abort");

        /// <summary>Puts the message back in its place, and counts no attempt.</summary>
        public void Release() => ReleaseAsync().Block();

        /// <inheritdoc cref="Release"/>
        public Task ReleaseAsync() => Take().EndAsync("POST", "/release");

        public void Dispose() => Interlocked.Exchange(ref lease, null)?.EndAsync("POST", "/abort").Block();

        internal static async Task<HeldMessage> ReceiveAsync(MessageQueue queue, Read read, CancellationToken cancellation)
        {
            var connection = queue.Connection;
            var id = "";
            read.Keeper = granted => id = granted;
            var message = await queue.ReadAsync(read.Taking(Scope.None), cancellation).ConfigureAwait(false);
            return new HeldMessage(message, new Lease(connection, "leases", id));
        }

        private Lease Take() =>
            Interlocked.Exchange(ref lease, null) ?? throw new InvalidOperationException("The message is held no longer; settle it only once.");

        private async Task RemoveAsync(string action)
        {
            using (var held = Take())
            {
                try
                {
                    await held.Connection.CallAsync(new Request("POST", held.Path + action) { IsRepeatable = true }).ConfigureAwait(false);
                }
                catch (MessageQueueException failure) when (failure.FollowsLostAnswer && failure.Error != Errors.OutcomeUnknown)
                {
                    throw new MessageQueueException(
                        MessageQueueErrorCode.ServiceNotAvailable,
                        Errors.OutcomeUnknown,
                        "The answer was lost, so the message may or may not have left its queue; be ready to get it again.",
                        failure);
                }
            }
        }
    }
}
