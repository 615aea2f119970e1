using System;

namespace Postroad.Messaging
{
    /// <summary>
    /// Has no effect, since a message is always read with all its properties. It is here so that
    /// programs which set it compile.
    /// </summary>
    public class MessagePropertyFilter : ICloneable
    {
        public bool AcknowledgeType { get; set; } = true;
        public bool Acknowledgment { get; set; } = true;
        public bool AdministrationQueue { get; set; } = true;
        public bool AppSpecific { get; set; } = true;
        public bool ArrivedTime { get; set; } = true;
        public bool AttachSenderId { get; set; } = true;
        public bool Authenticated { get; set; } = true;
        public bool AuthenticationProviderName { get; set; } = true;
        public bool AuthenticationProviderType { get; set; } = true;
        public bool Body { get; set; } = true;
        public bool ConnectorType { get; set; } = true;
        public bool CorrelationId { get; set; } = true;
        public bool DestinationQueue { get; set; } = true;
        public bool DestinationSymmetricKey { get; set; } = true;
        public bool DigitalSignature { get; set; } = true;
        public bool EncryptionAlgorithm { get; set; } = true;
        public bool Extension { get; set; } = true;
        public bool HashAlgorithm { get; set; } = true;
        public bool Id { get; set; } = true;
        public bool IsFirstInTransaction { get; set; } = true;
        public bool IsLastInTransaction { get; set; } = true;
        public bool Label { get; set; } = true;
        public bool LookupId { get; set; } = true;
        public bool MessageType { get; set; } = true;
        public bool Priority { get; set; } = true;
        public bool Recoverable { get; set; } = true;
        public bool ResponseQueue { get; set; } = true;
        public bool SenderCertificate { get; set; } = true;
        public bool SenderId { get; set; } = true;
        public bool SenderVersion { get; set; } = true;
        public bool SentTime { get; set; } = true;
        public bool SourceMachine { get; set; } = true;
        public bool TimeToBeReceived { get; set; } = true;
        public bool TimeToReachQueue { get; set; } = true;
        public bool TransactionId { get; set; } = true;
        public bool TransactionStatusQueue { get; set; } = true;
        public bool UseAuthentication { get; set; } = true;
        public bool UseDeadLetterQueue { get; set; } = true;
        public bool UseEncryption { get; set; } = true;
        public bool UseJournalQueue { get; set; } = true;
        public bool UseTracing { get; set; } = true;
        public int DefaultBodySize { get; set; } = 1024;
        public int DefaultExtensionSize { get; set; } = 255;
        public int DefaultLabelSize { get; set; } = 255;

        public void SetAll() => SetEach(true);

        public void SetDefaults() => SetEach(true);

        public void ClearAll() => SetEach(false);

        public virtual object Clone() => MemberwiseClone();

        private void SetEach(bool value)
        {
            foreach (var property in typeof(MessagePropertyFilter).GetProperties())
            {
                if (property.PropertyType == typeof(bool))
                {
                    property.SetValue(this, value);
                }
            }
        }
    }
}
