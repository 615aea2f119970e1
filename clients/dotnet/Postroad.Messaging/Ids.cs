using System;
using System.Globalization;
using System.Linq;
using System.Text;

namespace Postroad.Messaging
{
    /// <summary>Message ids and correlation ids, in the text that System.Messaging gives them.</summary>
    internal static class Ids
    {
        internal static string Checked(string id)
        {
            var usual = Usual(id ?? throw new ArgumentNullException(nameof(id)));
            return usual != "" ? usual : throw new InvalidOperationException($"\"{id}\" is not a message id; write it as GUID\\NUMBER.");
        }

        /// <summary>The computer shows twenty bytes as text if they read as text.</summary>
        internal static string FromComputer(string id)
        {
            var usual = Usual(id);
            if (usual != "" || id == "")
            {
                return usual;
            }
            var bytes = Encoding.UTF8.GetBytes(id);
            Array.Resize(ref bytes, 20);
            return Format(new Guid(bytes.Take(16).ToArray()), BitConverter.ToInt32(bytes, 16));
        }

        private static string Usual(string id)
        {
            var parts = id.Split('\\');
            return parts.Length == 2
                && Guid.TryParse(parts[0], out var computer)
                && long.TryParse(parts[1], NumberStyles.AllowLeadingSign, CultureInfo.InvariantCulture, out var counter)
                && counter >= int.MinValue && counter <= uint.MaxValue
                ? Format(computer, unchecked((int)counter))
                : "";
        }

        private static string Format(Guid computer, int counter) => computer + "\\" + counter.ToString(CultureInfo.InvariantCulture);
    }
}
