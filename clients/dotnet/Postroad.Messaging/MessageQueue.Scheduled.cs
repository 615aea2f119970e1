using System;
using Postroad.Messaging.Http;

namespace Postroad.Messaging
{
    // The messages that wait in the queue for their DeliverAt or DeliverAfter.
    public partial class MessageQueue
    {
        /// <summary>How many messages are not yet due. It is asked afresh each time.</summary>
        public long GetScheduledMessageCount() => Connection.CallAsync(new Request("GET", Route)).Block()["scheduled"].Integer;

        /// <summary>Peeks at all messages that are not yet due. For very many, enumerate <see cref="GetScheduledQueue"/>.</summary>
        public Message[] GetScheduledMessages() => WithScheduled(scheduled => scheduled.GetAllMessages());

        /// <summary>
        /// The messages that are not yet due, as a queue to read in any way. Receiving one cancels it, and
        /// a purge cancels all. A purge of this queue itself leaves them.
        /// </summary>
        public MessageQueue GetScheduledQueue() =>
            new MessageQueue(MainPath + ";scheduled$", AccessMode) { connection = connection, Formatter = Formatter };

        /// <summary>False if no message with this id waits here: it is due, cancelled already, or still on its way.</summary>
        public bool CancelScheduledMessage(string id) => Finds(() => WithScheduled(scheduled => scheduled.ReceiveById(id, TimeSpan.Zero)));

        /// <summary>Hands a message to readers before it is due. False if no message with this id waits here.</summary>
        public bool DeliverScheduledMessage(string id) => Finds(() => WithScheduled(scheduled =>
        {
            RequireAccess(CanReceive, "receive");
            MessageQueueTransaction.RefuseAmbient();
            var body = new Fields().With("lookup_id", $"{scheduled.PeekById(id, TimeSpan.Zero).LookupId}").With("to", MainPath);
            return Connection.CallAsync(new Request("POST", scheduled.Route + "/move") { Body = body.ToString() }).Block();
        }));

        /// <summary>A label takes no suffix.</summary>
        private string MainPath => path.Trim() == "" || path.TrimStart().StartsWith("Label:", StringComparison.OrdinalIgnoreCase) ? Info["path"].Text : path;

        private T WithScheduled<T>(Func<MessageQueue, T> read)
        {
            using (var scheduled = GetScheduledQueue())
            {
                return read(scheduled);
            }
        }

        private static bool Finds(Action search)
        {
            try
            {
                search();
                return true;
            }
            catch (MessageQueueException failure) when (failure.Error == "timeout" || failure.Error == "message_not_found")
            {
                return false;
            }
        }
    }
}
