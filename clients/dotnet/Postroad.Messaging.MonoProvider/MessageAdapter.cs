using System;
using System.Diagnostics.CodeAnalysis;
using System.IO;
using Api = Mono.Messaging;

namespace Postroad.Messaging.MonoProvider
{
    internal sealed class MessageAdapter : Api.IMessage
    {
        private bool hasBodyStream;

        internal MessageAdapter() => Inner = new Message();

        internal MessageAdapter(Message received)
        {
            Inner = received;
            hasBodyStream = true;
        }

        public bool AttachSenderId { get => Inner.AttachSenderId; set => Inner.AttachSenderId = value; }
        public int AppSpecific { get => Inner.AppSpecific; set => Inner.AppSpecific = value; }
        public string AuthenticationProviderName { get => Inner.AuthenticationProviderName; set => Inner.AuthenticationProviderName = value; }
        public int BodyType { get => Inner.BodyType; set => Inner.BodyType = value; }
        public Guid ConnectorType { get => Inner.ConnectorType; set => Inner.ConnectorType = value; }
        public string CorrelationId { get => Inner.MsmqCorrelationId; set => Inner.CorrelationId = value; }
        public byte[] DestinationSymmetricKey { get => Inner.DestinationSymmetricKey; set => Inner.DestinationSymmetricKey = value; }
        public byte[] DigitalSignature { get => Inner.DigitalSignature; set => Inner.DigitalSignature = value; }
        public byte[] Extension { get => Inner.Extension; set => Inner.Extension = value; }
        public string Label { get => Inner.Label; set => Inner.Label = value; }
        public bool Recoverable { get => Inner.Recoverable; set => Inner.Recoverable = value; }
        public byte[] SenderCertificate { get => Inner.SenderCertificate; set => Inner.SenderCertificate = value; }
        public bool UseAuthentication { get => Inner.UseAuthentication; set => Inner.UseAuthentication = value; }
        public bool UseDeadLetterQueue { get => Inner.UseDeadLetterQueue; set => Inner.UseDeadLetterQueue = value; }
        public bool UseEncryption { get => Inner.UseEncryption; set => Inner.UseEncryption = value; }
        public bool UseJournalQueue { get => Inner.UseJournalQueue; set => Inner.UseJournalQueue = value; }
        public bool UseTracing { get => Inner.UseTracing; set => Inner.UseTracing = value; }
        public Api.AcknowledgeTypes AcknowledgeType { get => (Api.AcknowledgeTypes)Inner.AcknowledgeType; set => Inner.AcknowledgeType = (AcknowledgeTypes)value; }
        public Api.CryptographicProviderType AuthenticationProviderType { get => (Api.CryptographicProviderType)Inner.AuthenticationProviderType; set => Inner.AuthenticationProviderType = (CryptographicProviderType)value; }
        public Api.EncryptionAlgorithm EncryptionAlgorithm { get => (Api.EncryptionAlgorithm)Inner.EncryptionAlgorithm; set => Inner.EncryptionAlgorithm = (EncryptionAlgorithm)value; }
        public Api.HashAlgorithm HashAlgorithm { get => (Api.HashAlgorithm)Inner.HashAlgorithm; set => Inner.HashAlgorithm = (HashAlgorithm)value; }
        public Api.MessagePriority Priority { get => (Api.MessagePriority)Inner.Priority; set => Inner.Priority = (MessagePriority)value; }
        public DateTime ArrivedTime => Inner.ArrivedTime;
        public bool Authenticated => Inner.Authenticated;
        public string Id => Inner.Id;
        public bool IsFirstInTransaction => Inner.IsFirstInTransaction;
        public bool IsLastInTransaction => Inner.IsLastInTransaction;
        public byte[] SenderId => Inner.SenderId;
        public long SenderVersion => Inner.SenderVersion;
        public DateTime SentTime => Inner.SentTime;
        public string SourceMachine => Inner.SourceMachine;
        public string TransactionId => Inner.TransactionId;
        public Api.Acknowledgment Acknowledgment => (Api.Acknowledgment)Inner.Acknowledgment;
        public Api.MessageType MessageType => (Api.MessageType)Inner.MessageType;
        public Api.IMessageQueue DestinationQueue => new QueueAdapter(Inner.DestinationQueue);
        [AllowNull, MaybeNull]
        public Api.IMessageQueue AdministrationQueue { get => QueueAdapter.Of(Inner.AdministrationQueue); set => Inner.AdministrationQueue = (value as QueueAdapter)?.Inner; }
        [AllowNull, MaybeNull]
        public Api.IMessageQueue ResponseQueue { get => QueueAdapter.Of(Inner.ResponseQueue); set => Inner.ResponseQueue = (value as QueueAdapter)?.Inner; }
        [AllowNull, MaybeNull]
        public Api.IMessageQueue TransactionStatusQueue { get => QueueAdapter.Of(Inner.TransactionStatusQueue); set => Inner.TransactionStatusQueue = (value as QueueAdapter)?.Inner; }
        public TimeSpan TimeToBeReceived { get => ToMono(Inner.TimeToBeReceived); set => Inner.TimeToBeReceived = FromMono(value); }
        public TimeSpan TimeToReachQueue { get => ToMono(Inner.TimeToReachQueue); set => Inner.TimeToReachQueue = FromMono(value); }

        /// <summary>Mono runs the formatter only while this is null.</summary>
        [AllowNull, MaybeNull]
        public Stream BodyStream
        {
            get => hasBodyStream ? Inner.BodyStream : null;
            set
            {
                Inner.BodyStream = value;
                hasBodyStream = value != null;
            }
        }

        internal Message Inner { get; }

        public void SetDeliveryInfo(
            Api.Acknowledgment acknowledgment, DateTime arrivedTime, Api.IMessageQueue destinationQueue, string id, Api.MessageType messageType,
            byte[] senderId, long senderVersion, DateTime sentTime, string sourceMachine, string transactionId) =>
            throw new NotSupportedException("Only a computer says how a message was delivered.");

        // Mono's Message.InfiniteTimeout is zero.
        private static TimeSpan FromMono(TimeSpan timer) => timer == TimeSpan.Zero ? Message.InfiniteTimeout : timer;

        private static TimeSpan ToMono(TimeSpan timer) =>
            timer == Message.InfiniteTimeout ? TimeSpan.Zero : TimeSpan.FromTicks(Math.Max(timer.Ticks, 1));
    }
}
